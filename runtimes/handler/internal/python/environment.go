package python

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/ortserve/ortserve/runtimes/cached"
	"github.com/ortserve/ortserve/runtimes/handler/internal/worker"
)

// RequirementsFile lists the packages that a handler needs.
const RequirementsFile = "requirements.txt"

const (
	environmentsDir = "python"
	buildLockSuffix = ".lock"
	// completeMarker is written last. An environment cannot be built elsewhere and
	// moved into place, since its scripts hold its path.
	completeMarker = "ortserve-complete"
)

// used holds the marker of each environment that this process has prepared,
// since a worker may import from it, or start again, at any time.
var used cached.Holder

const probeCode = `import importlib.util, json, site, sys
folders = [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE) + site.getsitepackages()
print(json.dumps({"executable": sys.executable, "version": sys.version_info[:2], "packages": folders,
                  "pip": importlib.util.find_spec("pip") is not None}))`

// interpreter is what probeCode reports.
type interpreter struct {
	Executable string
	Version    [2]int
	Packages   []string
	Pip        bool
}

// Environment is where a handler runs.
type Environment struct {
	// Python is the interpreter as the user named it, and Dir the handler's folder.
	Python, Dir string
	// Requirements is the content of the folder's requirements.txt, if any.
	Requirements []byte
	CacheDir     string
	Logger       *slog.Logger
}

var requirementLine = regexp.MustCompile(`(?m)^\s*[^#\s]`)

// Prepare returns the interpreter to run the handler with. With requirements,
// that is a cached one, which has them on top of the chosen one's packages.
func (e Environment) Prepare(ctx context.Context) (string, error) {
	base, err := e.probe(ctx)
	if err != nil || !requirementLine.Match(e.Requirements) {
		return base.Executable, err
	}
	key := sha256.New()
	fmt.Fprintf(key, "%q %v %q", base.Executable, base.Version, base.Packages)
	hashRequirements(key, e.Dir, e.Requirements, map[string]bool{})
	dir, err := filepath.Abs(filepath.Join(e.CacheDir, environmentsDir, hex.EncodeToString(key.Sum(nil)[:16])))
	if err != nil {
		return "", err
	}
	marker, now := filepath.Join(dir, completeMarker), time.Now()
	// Asked before locking, since the cache may be read-only.
	for !used.Hold(marker) {
		if err := e.buildOnce(ctx, base, dir); err != nil {
			return "", fmt.Errorf("installing %s: %w", RequirementsFile, err)
		}
	}
	_ = os.Chtimes(marker, now, now)
	return filepath.Join(dir, "bin", "python"), nil
}

func (e Environment) probe(ctx context.Context) (base interpreter, _ error) {
	command := exec.CommandContext(ctx, e.Python, "-c", "import sys; sys.path[:] = filter(None, sys.path)\n"+probeCode)
	command.Env = environment()
	output, err := command.Output()
	if err == nil {
		// A sitecustomize module may print too.
		output = bytes.TrimSpace(output)
		err = json.Unmarshal(output[bytes.LastIndexByte(output, '\n')+1:], &base)
	}
	if err != nil {
		// Not wrapped: this is the operator's choice of program, not the system's failure.
		return base, fmt.Errorf("the model's code needs Python, but %s does not run as that (%s); name an interpreter with --python", e.Python, err.Error())
	}
	if base.Version[0] < 3 || base.Version[0] == 3 && base.Version[1] < 9 {
		return base, fmt.Errorf("the model's code needs Python 3.9 or later, but %s is %d.%d; name another with --python", e.Python, base.Version[0], base.Version[1])
	}
	return base, nil
}

// hashRequirements covers the files that a list names, such as other lists and
// wheels, and the place of any folder that it names.
func hashRequirements(key hash.Hash, dir string, list []byte, seen map[string]bool) {
	fmt.Fprintf(key, " %d %s", len(list), list)
	for line := range strings.Lines(string(list)) {
		line, _, _ = strings.Cut(line, "#")
		for _, path := range strings.FieldsFunc(line, func(r rune) bool { return r <= ' ' || r == '=' }) {
			if !filepath.IsAbs(path) {
				path = filepath.Join(dir, path)
			}
			info, err := os.Stat(path)
			if err != nil || seen[path] {
				continue
			}
			seen[path] = true
			if !info.Mode().IsRegular() {
				fmt.Fprintf(key, " %q", path)
			} else if content, _ := os.ReadFile(path); filepath.Ext(path) == ".txt" {
				hashRequirements(key, filepath.Dir(path), content, seen)
			} else {
				key.Write(content)
			}
		}
	}
}

func isComplete(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, completeMarker))
	return err == nil
}

func (e Environment) buildOnce(ctx context.Context, base interpreter, dir string) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o777); err != nil {
		return fmt.Errorf("%w; choose a --cache-dir that can be written, or fill it with `ortserve pull`", err)
	}
	lock := flock.New(dir + buildLockSuffix)
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return err
	}
	defer lock.Close()
	if isComplete(dir) {
		return nil
	}
	e.Logger.Info("installing the handler's requirements", "environment", dir, "python", base.Executable)
	// Whatever is there was left by a build that was killed.
	err := os.RemoveAll(dir)
	if err == nil {
		err = e.build(ctx, base, dir)
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	return os.WriteFile(filepath.Join(dir, completeMarker), e.Requirements, 0o666)
}

func (e Environment) build(ctx context.Context, base interpreter, dir string) error {
	// pip needs a working folder that it can name.
	folder, err := linksTo(e.Dir)
	if err != nil {
		return err
	}
	defer func() { _ = folder.close() }()
	e.Dir = folder.current()
	venv := []string{"-I", "-m", "venv", dir}
	if base.Pip {
		venv = append(venv, "--without-pip")
	}
	if err := e.run(ctx, base.Executable, venv...); err != nil {
		return err
	}
	// --system-site-packages would pass over an interpreter that is itself a
	// virtual environment, and reach the one below it.
	packages, _ := fs.Glob(os.DirFS(dir), "lib/*/site-packages")
	if len(packages) == 0 {
		return fmt.Errorf("%s made no lib/*/site-packages in %s", base.Executable, dir)
	}
	var layers strings.Builder
	for _, folder := range base.Packages {
		fmt.Fprintf(&layers, "import site; site.addsitedir(%+q)\n", folder)
	}
	if err := os.WriteFile(filepath.Join(dir, packages[0], "zz-ortserve-layers.pth"), []byte(layers.String()), 0o666); err != nil {
		return err
	}
	return e.run(ctx, filepath.Join(dir, "bin", "python"),
		"-I", "-m", "pip", "install", "--no-input", "--disable-pip-version-check", "--progress-bar=off", "-r", RequirementsFile)
}

// run fails with the last lines that the command printed.
func (e Environment) run(ctx context.Context, python string, arguments ...string) error {
	const keptLines = 8
	var tail []string
	command := exec.Command(python, arguments...)
	command.Dir, command.Env = e.Dir, environment()
	err := worker.Run(ctx, command, watchdogFor(command), func(line string) {
		e.Logger.Debug("installer printed", "text", line)
		tail = append(tail[max(0, len(tail)+1-keptLines):], line)
	})
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("%w: %s", err, strings.Join(tail, "\n"))
	}
	return err
}
