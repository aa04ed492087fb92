package library

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
)

// Source is where a process gets the library.
type Source struct {
	// Path is the file or folder that the user named, if any.
	Path string
	// CacheDir keeps fetched libraries, in its folder "onnxruntime".
	CacheDir string
	Logger   *slog.Logger
}

// ErrCPUBuild is in the error for a named library that was to run CUDA.
var ErrCPUBuild = errors.New("a CPU build")

// Find returns a library that serves as the build, or "" if one must be
// fetched. It fails only if the user named one that will not do.
func (s Source) Find(build Build) (string, error) {
	if s.Path != "" {
		path, err := findNamed(s.Path, build)
		if err != nil {
			return "", fmt.Errorf("--ort-lib: %w; name another library, or none to have version %s fetched", err, Version)
		}
		return path, nil
	}
	if path := s.findInstalled(build); path != "" {
		return path, nil
	}
	path, ok := s.cached(releaseName(build))
	if !ok && build == CPU {
		path, _ = s.cached(releaseName(CUDA))
	}
	return path, nil
}

// Prepare makes sure that a later [Source.Find] finds the build.
func (s Source) Prepare(ctx context.Context, build Build) error {
	if s.Path != "" {
		_, err := s.Find(build)
		return err
	}
	_, err := s.Fetch(ctx, build)
	if err != nil && ctx.Err() == nil {
		// An image ships the library and has no package manager.
		if path := s.findInstalled(build); path != "" {
			s.Logger.Info("ONNX Runtime is installed, and was not added to the cache", "library", path, "reason", err)
			return nil
		}
	}
	return err
}

func findNamed(named string, build Build) (string, error) {
	path, err := Resolve(named)
	if err != nil {
		return "", err
	}
	if _, err := Open(path); err != nil {
		return "", err
	}
	if build == CUDA && !HasCUDA(path) {
		return "", fmt.Errorf("%s is %w, with no %s beside it", path, ErrCPUBuild, CUDAProvider)
	}
	return path, nil
}

func (s Source) findInstalled(build Build) string {
	reported := map[string]bool{}
	for _, candidate := range installed() {
		path, err := Open(candidate)
		switch {
		case err == nil && (build == CPU || HasCUDA(path)):
			return path
		case err != nil && !errors.Is(err, fs.ErrNotExist) && !reported[err.Error()]:
			reported[err.Error()] = true
			s.Logger.Warn("passing over an installed ONNX Runtime", "reason", err.Error())
		}
	}
	return ""
}
