//go:build integration && linux

package deploytest

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// image is a root folder, and what the Dockerfile says of running it.
type image struct {
	root                     string
	env, entrypoint, command []string
	user                     string
}

// buildImage runs the steps of the Dockerfile's cpu target.
func buildImage(t *testing.T) (root string) {
	if _, err := exec.LookPath("dpkg"); err != nil {
		t.Skip("this machine is no Debian system, from which the image is made")
	}
	root = t.TempDir()
	require.NoError(t, os.Chmod(root, 0o755))
	dockerfile, err := os.ReadFile(checkout + "Dockerfile")
	require.NoError(t, err)
	for _, step := range []string{"deploy/image/build.sh /rootfs", "deploy/image/library.sh /rootfs cpu", "deploy/image/system.sh /rootfs"} {
		require.Contains(t, string(dockerfile), "\nRUN "+step+"\n")
		words := strings.Fields(step)
		words[1] = root
		output, err := exec.Command(checkout+words[0], words[1:]...).CombinedOutput()
		require.NoError(t, err, string(output))
	}
	return root
}

func sizeOf(t *testing.T, root string) (bytes int64) {
	require.NoError(t, filepath.Walk(root, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			bytes += info.Size()
		}
		return err
	}))
	return bytes
}

// imageOf has the settings of a target, over the files in root.
func imageOf(t *testing.T, root, target string) image {
	dockerfile, err := os.ReadFile(checkout + "Dockerfile")
	require.NoError(t, err)
	_, stage, found := strings.Cut(string(dockerfile), " AS "+target+"\n")
	require.True(t, found, "the Dockerfile has no target %s", target)
	stage, _, _ = strings.Cut(stage, "\nFROM ")
	im := image{root: root}
	for line := range strings.SplitSeq(stage, "\n") {
		switch instruction, rest, _ := strings.Cut(line, " "); instruction {
		case "ENV":
			im.env = append(im.env, strings.Fields(rest)...)
		case "USER":
			im.user = rest
		case "ENTRYPOINT":
			require.NoError(t, json.Unmarshal([]byte(rest), &im.entrypoint))
		case "CMD":
			require.NoError(t, json.Unmarshal([]byte(rest), &im.command))
		}
	}
	return im
}

// mount puts a folder of the test's at a path in the container.
type mount struct {
	source, path string
	writable     bool
}

// enter takes ROOT, the mounts in threes (ro or rw, source, path), --, and chroot's other arguments.
const enter = `set -e
root=$1; shift
mount --bind -o ro "$root" "$root"
mount -t proc proc "$root/proc"
mount --rbind /sys "$root/sys"
while [ "$1" != -- ]; do mount --bind -o "$1" "$2" "$root$3"; shift 3; done
shift
exec "$@"`

// container is the command that runs an image as user, in a mount namespace of
// its own, with a read-only root.
func (im image) container(t *testing.T, user string, mounts []mount, env, args []string) *exec.Cmd {
	for _, path := range []string{"/proc", "/sys"} {
		require.NoError(t, os.MkdirAll(im.root+path, 0o755))
	}
	words := []string{"--mount", "--propagation=private", "sh", "-c", enter, "sh", im.root}
	for _, m := range mounts {
		require.NoError(t, os.MkdirAll(im.root+m.path, 0o755))
		words = append(words, map[bool]string{true: "rw", false: "ro"}[m.writable], m.source, m.path)
	}
	chroot, err := exec.LookPath("chroot")
	require.NoError(t, err)
	if len(args) == 0 {
		args = im.command
	}
	for _, more := range [][]string{{"--", "env", "-i"}, im.env, env, {chroot, "--userspec=" + user, im.root}, im.entrypoint, args} {
		words = append(words, more...)
	}
	return exec.Command("unshare", words...)
}

// joinNewNetwork moves the calling test into a network that has only a
// loopback, where a pod's ports are free and nothing can be downloaded. The
// commands that it starts are in that network, as are the connections of dial.
func joinNewNetwork(t *testing.T) (dial func(ctx context.Context, address string) (net.Conn, error)) {
	// A thread that is never unlocked ends with its goroutine.
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNET); errors.Is(err, unix.EPERM) || os.Geteuid() != 0 {
		t.Skip("this machine gives no root, which namespaces and other users need")
	} else {
		require.NoError(t, err)
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	defer unix.Close(socket)
	loopback, err := unix.NewIfreq("lo")
	require.NoError(t, err)
	loopback.SetUint16(unix.IFF_UP)
	require.NoError(t, unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback))
	network, err := os.Open("/proc/thread-self/ns/net")
	require.NoError(t, err)
	t.Cleanup(func() { network.Close() })

	return func(ctx context.Context, address string) (connection net.Conn, err error) {
		done := make(chan struct{})
		go func() {
			defer close(done)
			runtime.LockOSThread()
			if err = unix.Setns(int(network.Fd()), unix.CLONE_NEWNET); err == nil {
				connection, err = new(net.Dialer).DialContext(ctx, "tcp", address)
			}
		}()
		<-done
		return connection, err
	}
}
