package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/models/internal/folder"
	"github.com/ortserve/ortserve/models/internal/settings"
)

// complete applies the Hugging Face settings that hold wherever a model was found.
func (c *Catalog) complete(entry *Entry) {
	switch revision := entry.Settings.Revision; {
	case revision == "":
	case entry.HubID != "" && !strings.Contains(entry.HubID, "@"):
		entry.HubID += "@" + revision
	case entry.HubID != "" && !strings.HasSuffix(entry.HubID, "@"+revision):
		entry.Err = cmp.Or(entry.Err, fmt.Errorf("%s: model_kwargs.revision is %.100q, but the model is %s; keep one revision", entry.Origin, revision, entry.HubID))
	default:
		entry.Settings.Ignored = append(slices.Clip(entry.Settings.Ignored), "parameters.extra.model_kwargs.revision")
	}
	if target := entry.Settings.Extra[settings.TokenizerKey]; target != nil && entry.Err == nil {
		if err := c.locateTokenizer(entry, fmt.Sprint(target)); err != nil {
			entry.Err = fmt.Errorf("%s: %s %.200q: %w", entry.Origin, entry.Settings.ExtraName(settings.TokenizerKey), fmt.Sprint(target), err)
		}
	}
}

// locateTokenizer confines a folder that a settings file names to the file's
// source. One that a variable names is the operator's choice, as a source is.
func (c *Catalog) locateTokenizer(entry *Entry, target string) error {
	local := strings.ReplaceAll(strings.TrimPrefix(target, "file://"), `\`, "/")
	if isRemote(local) {
		return errors.New("a URL cannot be fetched; give a Hub id, or put the files in the repository")
	}
	if c.env.Model().Extra[settings.TokenizerKey] == target && exists(local) {
		root, err := folder.NewRoot(local)
		if err == nil {
			entry.Tokenizer = &folder.Files{Root: root, Dir: root.Dir, Label: target}
		}
		return err
	}
	hubDir := "."
	if len(entry.Sidecars) > 0 {
		declaring := entry.Sidecars[len(entry.Sidecars)-1]
		hubDir = declaring.dir
		for _, base := range []string{declaring.dir, declaring.root.Dir} {
			switch dir, info, err := declaring.root.Resolve(base, local); {
			case errors.Is(err, fs.ErrNotExist):
			case err != nil:
				return err
			case !info.IsDir():
				return errors.New("this is a file; name the folder that holds it")
			default:
				entry.Tokenizer = &folder.Files{Root: declaring.root, Dir: dir, Label: target}
				return nil
			}
		}
	}
	if !isHubID(hubDir, target) {
		return fs.ErrNotExist
	}
	entry.TokenizerHubID = target
	return nil
}

// taskOnlySource is transformers' default model, if MLServer's variables name a
// task and no model is in dir or on its way there.
func taskOnlySource(env settings.Environment, dir string, getenv func(string) string) string {
	isMLServer := getenv("MLSERVER_MODEL_HUGGINGFACE_TASK") != "" || getenv("PREDICTIVE_UNIT_PARAMETERS") != ""
	isNamed := env.URI != "" || getenv("HF_MODEL_DIR") != "" || getenv("HF_MODEL_ID") != "" || getenv("MODEL_INIT_MODE") == "async"
	if !isMLServer || isNamed {
		return ""
	}
	dirs := []string{dir}
	if dir == "" {
		dirs = []string{kserveDir, endpointsDir}
	}
	for _, dir := range dirs {
		if files, err := os.ReadDir(dir); len(files) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
			return ""
		}
	}
	return env.Model().DefaultModel()
}
