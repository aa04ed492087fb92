# Stand-ins for the base images that ../Dockerfile names, for a machine that reaches
# no registry. Each has no more than the real one. .ci/buildah makes the context.

FROM scratch AS debian
COPY debian /

FROM debian AS online
RUN apt-get update -qq && apt-get install -y -qq --no-install-recommends ca-certificates netbase >/dev/null
# This machine may reach its packages through a mirror with a certificate of its own.
COPY ca-certificates.crt /etc/ssl/certs/

# Go itself is mounted from the host, whose build cache then fits.
FROM online AS golang
RUN apt-get install -y -qq --no-install-recommends gcc g++ git libc6-dev >/dev/null
ENV GOPATH=/go GOTOOLCHAIN=local PATH=/usr/local/go/bin:/usr/sbin:/usr/bin

FROM online AS python
COPY python /opt/python
ENV PATH=/opt/python/bin:/usr/local/bin:/usr/sbin:/usr/bin PIP_CERT=/etc/ssl/certs/ca-certificates.crt
