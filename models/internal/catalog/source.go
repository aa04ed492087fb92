package catalog

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/models/internal/folder"
	"github.com/ortserve/ortserve/models/internal/hubid"
	"github.com/ortserve/ortserve/models/internal/settings"
	"github.com/ortserve/ortserve/runtimes/realpath"
)

// Where KServe and Hugging Face Inference Endpoints put a model.
const (
	kserveDir    = "/mnt/models"
	endpointsDir = "/repository"
)

// Source is one [NAME=]SOURCE.
type Source struct {
	// Name is empty unless the operator gave one.
	Name string
	// Path is a Hub id when Hub is set.
	Path string
	Hub  bool

	// provided is set when a platform fills the path, perhaps after we start.
	provided bool
	// needsModel is set when the path cannot be meant as an empty repository.
	needsModel bool
}

// ParseSource reads [NAME=]SOURCE and decides whether it is local.
func ParseSource(text string, getenv func(string) string) Source {
	s := Source{Path: text}
	if name, rest, ok := strings.Cut(text, "="); ok && !exists(text) && !strings.ContainsAny(name, `/\`) {
		s.Name, s.Path = name, rest
	}
	s.Path = strings.TrimPrefix(s.Path, "file://")
	// A shell leaves the tilde alone after NAME=.
	if rest, ok := strings.CutPrefix(s.Path, "~/"); ok && getenv("HOME") != "" {
		s.Path = filepath.Join(getenv("HOME"), rest)
	}
	is := func(dirs ...string) bool {
		return slices.ContainsFunc(dirs, func(dir string) bool {
			return dir != "" && filepath.Clean(strings.TrimPrefix(dir, "file://")) == filepath.Clean(s.Path)
		})
	}
	if !is(getenv("MLSERVER_MODELS_DIR"), getenv("HF_MODEL_DIR")) && isHubID(".", s.Path) {
		s.Hub = true
		return s
	}
	async := getenv("MODEL_INIT_MODE") == "async"
	modelDir := is(getenv("MLSERVER_MODEL_URI"), getenv("HF_MODEL_DIR"))
	s.provided = !isRemote(s.Path) && (async || modelDir || is(getenv("MLSERVER_MODELS_DIR"), kserveDir, endpointsDir))
	s.needsModel = s.Name != "" || async || modelDir || getenv("MLSERVER_MODEL_NAME") != "" || getenv("INFERENCE_SERVICE_NAME") != ""
	return s
}

// isHubID takes models/irsi for a mistyped path if dir has a folder models.
func isHubID(dir, text string) bool {
	if !hubid.Valid(text) || isGraph(text) || exists(filepath.Join(dir, text)) {
		return false
	}
	owner, _, hasOwner := strings.Cut(text, "/")
	return !hasOwner || strings.Contains(text, "@") || !exists(filepath.Join(dir, owner))
}

func isRemote(text string) bool { return strings.Contains(text, "://") }

func isGraph(name string) bool { return strings.EqualFold(path.Ext(name), ".onnx") }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// behindDanglingLink reports whether a link on the way to path has no target yet.
func behindDanglingLink(path string) bool {
	for !exists(path) && path != filepath.Dir(path) {
		path = filepath.Dir(path)
	}
	_, err := os.Stat(path)
	return errors.Is(err, os.ErrNotExist)
}

// linksToProcess reports whether path is a link such as KServe makes for a modelcar.
func linksToProcess(path string) bool {
	target, _ := os.Readlink(path)
	return realpath.IsForeign(target)
}

// defaultName is the last path element, without a revision or .onnx.
func (s Source) defaultName() string {
	if s.Hub {
		id, _, _ := strings.Cut(s.Path, "@")
		return path.Base(id)
	}
	absolute, err := filepath.Abs(s.Path)
	if err != nil {
		absolute = s.Path
	}
	if cached := folder.CachedRepository(absolute); cached != "" && filepath.Base(filepath.Dir(absolute)) == "snapshots" {
		absolute = cached
	}
	return nameOf(filepath.Base(absolute))
}

// nameOf is the model name for a file or folder name.
func nameOf(base string) string {
	if isGraph(base) {
		return base[:len(base)-len(".onnx")]
	}
	if strings.HasPrefix(base, "models--") {
		return base[strings.LastIndex(base, "--")+len("--"):]
	}
	return base
}

// DefaultSource is the source that the environment names, or "".
func DefaultSource(getenv func(string) string) (string, error) {
	env, err := settings.ReadEnvironment(getenv)
	if err != nil {
		return "", err
	}
	// MLServer builds a model from its variables only if it finds no settings file.
	dir := cmp.Or(getenv("MLSERVER_MODELS_DIR"), env.URI)
	if described := cmp.Or(env.Pretrained, env.URI); described != "" && described != dir && !holdsSettings(dir) {
		return described, nil
	}
	if id := taskOnlySource(env, dir, getenv); id != "" {
		return id, nil
	}
	if dir = cmp.Or(dir, getenv("HF_MODEL_DIR")); dir != "" {
		return dir, nil
	}
	if id := getenv("HF_MODEL_ID"); id != "" {
		if revision := cmp.Or(getenv("HF_REVISION"), getenv("HF_MODEL_REVISION")); revision != "" && isHubID(".", id) {
			id += "@" + revision
		}
		return id, nil
	}
	switch {
	case exists(kserveDir), getenv("MODEL_INIT_MODE") == "async":
		return kserveDir, nil
	case exists(endpointsDir):
		return endpointsDir, nil
	}
	return "", nil
}

func holdsSettings(dir string) bool {
	if dir == "" {
		return false
	}
	root, err := folder.NewRoot(dir)
	if err != nil {
		return false
	}
	w := walker{root: root}
	top := w.open(nil, folder.Subfolder{Dir: root.Dir})
	return len(w.declared(top)) > 0
}

// ServerFile reads the first source's settings.json. The path is empty if none has one.
func (c *Catalog) ServerFile() (path string, data []byte, err error) {
	for _, source := range c.sources {
		root, rootErr := folder.NewRoot(source.Path)
		// A source that cannot be read is reported when it loads.
		if source.Hub || source.Path == "" || rootErr != nil {
			continue
		}
		if data, err = root.ReadFile(root.Dir, settings.ServerFile); !errors.Is(err, fs.ErrNotExist) {
			return filepath.Join(source.Path, settings.ServerFile), data, err
		}
	}
	return "", nil, nil
}
