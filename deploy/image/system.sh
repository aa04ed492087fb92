#!/usr/bin/env bash
# Copies into ROOT the little of this Debian system that the server needs: the
# C and C++ libraries, the locale in which scikit-learn's text pipelines change
# case, and the certificates that the Hub is checked against.
set -euo pipefail
root=${1:?usage: system.sh ROOT}
mkdir -p "$root/etc" "$root/var/lib/dpkg/status.d"

for package in libc6 libgcc-s1 libstdc++6; do
  dpkg --listfiles "$package" | grep --extended-regexp '^/.*/[^/]+\.so(\.[0-9]+)*$' | grep --invert-match /gconv/ |
    xargs cp --no-dereference --parents --target-directory "$root"
done
for package in libc6 libc-bin libgcc-s1 libstdc++6 ca-certificates; do
  install -D --mode=644 "/usr/share/doc/$package/copyright" "$root/usr/share/doc/$package/copyright"
  # Vulnerability scanners look here in an image that has no dpkg.
  dpkg --status "$package" >"$root/var/lib/dpkg/status.d/$package"
done
cp --recursive --dereference --parents /usr/lib/locale/C.utf8 /etc/ssl/certs/ca-certificates.crt /etc/os-release /etc/debian_version "$root"

echo 'hosts: files dns' >"$root/etc/nsswitch.conf"
printf '%s\n' 'root:x:0:0::/:' 'ortserve:x:65532:65532::/cache:' >"$root/etc/passwd"
printf '%s\n' 'root:x:0:' 'ortserve:x:65532:' >"$root/etc/group"
