package library

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// manager is a package manager's way to a release. Going through the user's own
// pip or npm honours their mirror, proxy and credentials.
type manager struct {
	tool string
	// commands are the ways to start the tool, in order of preference.
	commands [][]string
	// args download one archive into the working directory.
	args    []string
	archive string // a pattern for its name
	files   []pinnedFile
	extract func(archive string, files []pinnedFile, folder string) error
}

func (r release) managers() []manager {
	managers := []manager{{
		tool:     "pip",
		commands: [][]string{{"pip3"}, {"pip"}, {"python3", "-m", "pip"}},
		args: []string{
			"download", "--quiet", "--no-input", "--disable-pip-version-check", "--no-deps", "--dest", ".",
			"--only-binary", ":all:", "--implementation", "cp", "--python-version", wheelPython,
			"--platform", r.wheelPlatform, r.wheel + "==" + Version,
		},
		archive: "*.whl", files: r.wheelFiles, extract: extractZip,
	}}
	if len(r.npmFiles) > 0 {
		managers = append(managers, manager{
			tool:     "npm",
			commands: [][]string{{"npm"}},
			args:     []string{"pack", "--ignore-scripts", "--loglevel", "error", npmPackage + "@" + Version},
			archive:  "*.tgz", files: r.npmFiles, extract: extractTarGzip,
		})
	}
	return managers
}

// download tries each manager in turn. It returns the main library, in a folder
// under staging that holds the release's files and nothing else.
func download(ctx context.Context, logger *slog.Logger, r release, staging string) (string, error) {
	var tools, failures []string
	for _, m := range r.managers() {
		library, err := m.download(ctx, logger.With("package", r.wheel), staging)
		if err == nil {
			return library, nil
		}
		if errors.Is(err, errUnwritable) {
			return "", err
		}
		if ctx.Err() != nil {
			return "", fmt.Errorf("fetching ONNX Runtime: %w", ctx.Err())
		}
		tools = append(tools, m.tool)
		failures = append(failures, m.tool+": "+err.Error())
	}
	return "", fmt.Errorf("%s %s was not found and could not be fetched (%s). Make a working %s available, "+
		"copy in a cache that `ortserve pull` filled elsewhere (--cache-dir), or name a library of version %s or newer with --ort-lib",
		r.wheel, Version, strings.Join(failures, "; "), strings.Join(tools, " or "), OldestVersion)
}

func (m manager) download(ctx context.Context, logger *slog.Logger, staging string) (string, error) {
	// The name is new each time, since a killed process's tool may still be writing.
	folder, work := filepath.Join(staging, m.tool), filepath.Join(staging, rand.Text())
	if err := errors.Join(os.MkdirAll(folder, 0o777), os.MkdirAll(work, 0o777)); err != nil {
		return "", unwritable(err)
	}
	defer os.RemoveAll(work)
	// Being on the PATH is not enough: Python may lack pip, and a shim its target.
	working := slices.IndexFunc(m.commands, func(command []string) bool {
		return run(ctx, work, slices.Concat(command, []string{"--version"})) == nil
	})
	if working < 0 {
		return "", errors.New("not installed")
	}
	logger.Info("fetching ONNX Runtime, once", "version", Version, "with", m.tool)
	if err := run(ctx, work, slices.Concat(m.commands[working], m.args)); err != nil {
		return "", err
	}
	if found, _ := fs.Glob(os.DirFS(work), m.archive); len(found) > 0 {
		return filepath.Join(folder, m.files[0].name), m.extract(filepath.Join(work, found[0]), m.files, folder)
	}
	return "", errors.New("it downloaded no package")
}

func run(ctx context.Context, dir string, command []string) error {
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Dir = dir
	// The first guards against installs, but would also stop a download. The
	// second keeps a killed tool's files where the next fetch removes them.
	cmd.Env = append(cmd.Environ(), "PIP_REQUIRE_VIRTUALENV=false", "TMPDIR="+dir)
	cmd.WaitDelay = time.Second
	output, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w: %s", err, lastLines(string(output), 4))
	}
	return nil
}

func lastLines(text string, count int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-count):], " / ")
}

func extractZip(archive string, files []pinnedFile, folder string) error {
	reader, err := zip.OpenReader(archive)
	if err != nil {
		return fmt.Errorf("%s: %w", filepath.Base(archive), err)
	}
	defer reader.Close()
	for _, pinned := range files {
		member, err := reader.Open(pinned.member)
		if err != nil {
			return fmt.Errorf("%s: %w", filepath.Base(archive), err)
		}
		if err := errors.Join(pinned.save(folder, member), member.Close()); err != nil {
			return err
		}
	}
	return nil
}

func extractTarGzip(archive string, files []pinnedFile, folder string) error {
	file, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return fmt.Errorf("%s: %w", filepath.Base(archive), err)
	}
	reader := tar.NewReader(unzipped)
	for wanted := slices.Clone(files); len(wanted) > 0; {
		header, err := reader.Next()
		if err != nil {
			return fmt.Errorf("%s: looking for %s: %w", filepath.Base(archive), wanted[0].member, err)
		}
		if i := slices.IndexFunc(wanted, func(f pinnedFile) bool { return f.member == header.Name }); i >= 0 {
			if err := wanted[i].save(folder, reader); err != nil {
				return err
			}
			wanted = slices.Delete(wanted, i, i+1)
		}
	}
	return nil
}

func (f pinnedFile) save(folder string, src io.Reader) error {
	file, err := os.OpenFile(filepath.Join(folder, f.name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return unwritable(err)
	}
	err = errors.Join(f.copy(file, src), file.Close())
	if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path == file.Name() {
		return unwritable(err)
	}
	return err
}
