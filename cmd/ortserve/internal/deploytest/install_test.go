//go:build integration && linux

package deploytest

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

const tag = "v1.2.3"

// shell runs a script in dir, and returns what it prints.
func shell(t *testing.T, dir, script string, variables ...string) string {
	t.Helper()
	var complaints strings.Builder
	command := exec.Command("bash", "-euo", "pipefail", "-c", script)
	command.Dir, command.Env, command.Stderr = dir, append(os.Environ(), variables...), &complaints
	printed, err := command.Output()
	require.NoError(t, err, "%s\n%s%s", script, printed, &complaints)
	return string(printed)
}

// taggedCopy is a new git repository of the working tree, as a release would tag it.
func taggedCopy(t *testing.T) string {
	dir := t.TempDir()
	shell(t, checkout, `
		git ls-files -z --cached --others --exclude-standard | tar --create --null --files-from - --ignore-failed-read | tar --extract --directory "$COPY"
		cd "$COPY"
		git init --quiet
		git add --all
		git -c user.name=test -c user.email=test@example.com commit --quiet --message Release
		git tag `+tag, "COPY="+dir, "GIT_CONFIG_GLOBAL=/dev/null")
	return dir
}

// requireGenerates serves a copy of the text model, far from the checkout and
// from any cache, and compares an answer with transformers'.
func requireGenerates(t *testing.T, binary string, variables ...string) (log string) {
	home := t.TempDir()
	require.NoError(t, os.CopyFS(home+"/tiny", os.DirFS(textModel)))
	serve := exec.Command(binary, "serve", "--http-port=0", "--grpc-port=0", "--metrics-port=0", "tiny")
	serve.Dir, serve.Env = home, slices.Concat(variables, []string{"XDG_CACHE_HOME=" + home + "/cache"})
	server := servertest.Launch(t, serve)
	server.WaitReady(t)

	request, want := knownGeneration(t, "tiny")
	reply, err := server.REST.Infer(t.Context(), request)
	require.NoError(t, err)
	texts, err := reply.Outputs[0].Strings()
	require.NoError(t, err)
	assert.Equal(t, []string{want}, texts)
	metadata, err := server.REST.ServerMetadata(t.Context())
	require.NoError(t, err)
	assert.Equal(t, tag, metadata.Version)
	assert.Regexp(t, "^ortserve "+tag+` \(`, shell(t, home, `"$BINARY" version`, "BINARY="+binary))
	require.NoError(t, server.Stop())
	return server.Log()
}

func TestAReleaseArchiveServesWithNothingInstalled(t *testing.T) {
	source, downloads, platform := taggedCopy(t), t.TempDir(), "linux-"+runtime.GOARCH
	shell(t, source, "deploy/release "+platform, "DIST="+downloads)
	require.NoError(t, os.RemoveAll(source))

	name := "ortserve-" + tag + "-" + platform
	assert.Equal(t, name+".tar.gz: OK\n", shell(t, downloads, "sha256sum --check SHA256SUMS && tar -xzf "+name+".tar.gz"))
	unpacked := filepath.Join(downloads, name)
	for _, file := range []string{
		"README.md", "docs/reference/flags.md", "licenses/ortserve/LICENSE", "licenses/go/LICENSE", "licenses/google.golang.org/grpc/NOTICE.txt",
		"licenses/onnxruntime/LICENSE", "licenses/onnxruntime/ThirdPartyNotices.txt",
	} {
		assert.FileExists(t, filepath.Join(unpacked, file))
	}
	// The manual has users link to the binary. With no PATH, there is no pip or npm.
	link := filepath.Join(t.TempDir(), "ortserve")
	require.NoError(t, os.Symlink(unpacked+"/ortserve", link))
	assert.Contains(t, requireGenerates(t, link), unpacked+"/libonnxruntime.so")
}

func TestGoInstallFromAGitURL(t *testing.T) {
	source, gopath := taggedCopy(t), t.TempDir()
	// The made-up tag must stay out of the user's module cache, which serves the
	// dependencies instead. Nothing here can reach the network.
	modules := strings.TrimSpace(shell(t, checkout, "go mod download && go env GOMODCACHE"))
	shell(t, t.TempDir(), `
		git config --global "url.$SOURCE.insteadOf" https://github.com/ortserve/ortserve
		GOPRIVATE=github.com/ortserve go install github.com/ortserve/ortserve/cmd/ortserve@latest`,
		"SOURCE=file://"+source, "GIT_CONFIG_GLOBAL="+gopath+"/gitconfig", "GIT_ALLOW_PROTOCOL=file",
		"GOBIN="+gopath+"/bin", "GOMODCACHE="+gopath+"/modules", "GOPROXY=file://"+modules+"/cache/download", "GOSUMDB=off",
		// With -trimpath, the release's compiled packages serve here too.
		"GOFLAGS=-modcacherw -trimpath")
	require.NoError(t, os.RemoveAll(source))
	requireGenerates(t, gopath+"/bin/ortserve", os.Environ()...)
}
