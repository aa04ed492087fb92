package ort

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/ort/library"
)

var errCPUBuild = errors.New("a CPU build")

func cacheOf(host runtimes.Host) library.Cache {
	return library.Cache{Dir: host.CacheDir, Logger: host.Logger}
}

// findLibrary returns a library that serves as the build, or "" if one must be
// fetched. It fails only if the user named one that will not do.
func findLibrary(host runtimes.Host, build library.Build) (string, error) {
	if host.Library != "" {
		libraryPath, err := findNamed(host.Library, build)
		if err != nil {
			return "", fmt.Errorf("--ort-lib: %w; name another library, or none to have version %s fetched", err, library.Version)
		}
		return libraryPath, nil
	}
	if libraryPath := findInstalled(host, build); libraryPath != "" {
		return libraryPath, nil
	}
	libraryPath, ok := cacheOf(host).Find(build)
	if !ok && build == library.CPU {
		libraryPath, _ = cacheOf(host).Find(library.CUDA)
	}
	return libraryPath, nil
}

func findNamed(path string, build library.Build) (string, error) {
	libraryPath, err := library.Resolve(path)
	if err != nil {
		return "", err
	}
	if _, err := openLibrary(libraryPath); err != nil {
		return "", err
	}
	if build == library.CUDA && !library.HasCUDA(libraryPath) {
		return "", fmt.Errorf("%s is %w, with no %s beside it", libraryPath, errCPUBuild, library.CUDAProvider)
	}
	return libraryPath, nil
}

func findInstalled(host runtimes.Host, build library.Build) string {
	reported := map[string]bool{}
	for _, candidate := range library.Installed() {
		libraryPath, err := openLibrary(candidate)
		switch {
		case err == nil && (build == library.CPU || library.HasCUDA(libraryPath)):
			return libraryPath
		case err != nil && !errors.Is(err, fs.ErrNotExist) && !reported[err.Error()]:
			reported[err.Error()] = true
			host.Logger.Warn("passing over an installed ONNX Runtime", "reason", err.Error())
		}
	}
	return ""
}
