package handler

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/ortserve/ortserve/codecs/textfile"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/handler/internal/python"
	"github.com/ortserve/ortserve/runtimes/internal/build/store"
	v2 "github.com/ortserve/ortserve/v2"
)

const (
	// maxCodeBytes bounds the files that are read whole.
	maxCodeBytes      = 16 << 20
	parallelDownloads = 4
)

// source is a handler's file and the folder around it.
type source struct {
	files      runtimes.Files
	name       string
	code       []byte
	isEndpoint bool
	// isSeparate says that the model's files are elsewhere.
	isSeparate bool
}

// The kind of a handler.py is read from its text, since it decides what to
// download before any code may run.
var (
	bindsEndpoint = regexp.MustCompile(`(?m)^\s*(class\s+EndpointHandler\b|EndpointHandler\s*(=|,?\s*$)|from\s[^#\n]*\bEndpointHandler\b)`)
	namesHook     = regexp.MustCompile(`\b(preprocess|postprocess|on_chunk)\b`)
	topLevelName  = regexp.MustCompile(`(?m)^(?:(?:async\s+)?def\s+|from\s.*\s)?(\w+)`)
)

// hasHooks counts a misspelt one, so that the load can name it.
func hasHooks(code []byte) bool {
	isSlip := func(match [][]byte) bool { return hookMeantBy(string(match[1])) != "" }
	return namesHook.Match(code) || slices.ContainsFunc(topLevelName.FindAllSubmatch(code, -1), isSlip)
}

// findSource returns nil for a model with no handler.
func findSource(ctx context.Context, spec runtimes.Spec, logger *slog.Logger) (*source, error) {
	files := spec.Files
	if spec.Handler != nil {
		files = spec.Handler
	}
	var found *source
	for _, name := range []string{runtimes.StarlarkHandler, runtimes.PythonHandler} {
		code, err := readFile(ctx, files, name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err != nil:
			return nil, err
		case found != nil:
			return nil, v2.Errorf(v2.Invalid, "%s has both %s and %s; keep one", files, found.name, name)
		}
		found = &source{files: files, name: name, code: code, isSeparate: spec.Handler != nil}
	}
	if found == nil || found.name == runtimes.StarlarkHandler {
		return found, nil
	}
	found.isEndpoint = bindsEndpoint.Match(found.code) || !hasHooks(found.code)
	if found.isEndpoint && spec.File != "" && !found.isSeparate {
		// Whoever singles out a graph wants that, not the class that lies beside it.
		logger.Warn("the EndpointHandler beside the graph is not used; serve the folder to run it", "file", found.name, "graph", spec.File)
		return nil, nil
	}
	return found, nil
}

// declaresEncoding is the comment by which Python reads a file that is not UTF-8.
var declaresEncoding = regexp.MustCompile(`\A(.*\n)?[ \t]*#.*coding[:=]`)

func readFile(ctx context.Context, files runtimes.Files, name string) ([]byte, error) {
	info, err := files.Stat(ctx, name)
	if err != nil {
		return nil, err
	}
	if info.Size > maxCodeBytes {
		return nil, v2.Errorf(v2.Invalid, "%s: %s has %d bytes, and may have %d", files, name, info.Size, maxCodeBytes)
	}
	local, err := files.Fetch(ctx, name)
	if err != nil {
		return nil, err
	}
	content, err := os.ReadFile(local)
	if err != nil {
		return nil, err
	}
	text, err := textfile.Decode(content)
	switch before, _, hasNUL := bytes.Cut(text, []byte{0}); {
	case hasNUL:
		// Starlark would take it for the file's end.
		return nil, v2.Errorf(v2.Invalid, "%s: %s: line %d holds a NUL byte; remove it", files, name, 1+bytes.Count(before, []byte("\n")))
	case err == nil:
		return text, nil
	case filepath.Ext(name) == ".py" && declaresEncoding.Match(content):
		return content, nil
	default:
		return nil, v2.Errorf(v2.Invalid, "%s: %s: %w", files, name, err)
	}
}

// names lists the files that the handler may need. Hooks that share a folder
// with their model do without its weights, which it may have in many formats.
func (s *source) names(ctx context.Context) ([]string, error) {
	if s.name == runtimes.StarlarkHandler {
		return []string{s.name}, nil
	}
	names, err := s.files.List(ctx)
	return slices.DeleteFunc(names, func(name string) bool {
		return !s.isEndpoint && !s.isSeparate && python.IsWeights(name)
	}), err
}

// fetch returns the folder that holds the handler and its files.
func (s *source) fetch(ctx context.Context) (python.Folder, error) {
	names, err := s.names(ctx)
	if err != nil {
		return python.Folder{}, err
	}
	return fetchAll(ctx, s.files, names)
}

// fetchAll returns the folder that the names are in.
func fetchAll(ctx context.Context, files runtimes.Files, names []string) (python.Folder, error) {
	if len(names) == 0 {
		return python.Folder{}, v2.Errorf(v2.Invalid, "%s is empty", files)
	}
	paths := make([]string, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelDownloads)
	for i, name := range names {
		group.Go(func() (err error) {
			paths[i], err = files.Fetch(ctx, name)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return python.Folder{}, err
	}
	dir, err := filepath.Abs(strings.TrimSuffix(paths[0], filepath.FromSlash(names[0])))
	return python.Folder{Dir: dir, Names: names}, err
}

// export adds the handler's files to a folder that holds its model's.
func (s *source) export(ctx context.Context, outputDir string) error {
	names, err := s.names(ctx)
	if err != nil {
		return err
	}
	var missing []string
	for _, name := range names {
		switch _, err := os.Lstat(filepath.Join(outputDir, name)); {
		case err != nil:
			missing = append(missing, name)
		case s.isSeparate && !s.isEndpoint:
			return fmt.Errorf("both the model and its handler in %s have a %s, so they cannot share a folder; rename the handler's", s.files, name)
		}
	}
	return copyAll(ctx, s.files, missing, outputDir)
}

func copyAll(ctx context.Context, files runtimes.Files, names []string, outputDir string) error {
	for _, name := range names {
		if err := store.Copy(ctx, filepath.Join(outputDir, name), files, name); err != nil {
			return err
		}
	}
	return nil
}
