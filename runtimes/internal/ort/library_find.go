package ort

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/native"
)

var errCPUBuild = errors.New("a CPU build")

func cacheOf(host runtimes.Host) native.Cache {
	return native.Cache{Dir: host.CacheDir, Logger: host.Logger}
}

// findLibrary returns a library that serves as the build, or "" if one must be
// fetched. It fails only if the user named one that will not do.
func findLibrary(host runtimes.Host, build native.Build) (string, error) {
	if host.Library != "" {
		library, err := findNamed(host.Library, build)
		if err != nil {
			return "", fmt.Errorf("--ort-lib: %w; name another library, or none to have version %s fetched", err, native.Version)
		}
		return library, nil
	}
	if library := findInstalled(host, build); library != "" {
		return library, nil
	}
	library, ok := cacheOf(host).Find(build)
	if !ok && build == native.CPU {
		library, _ = cacheOf(host).Find(native.CUDA)
	}
	return library, nil
}

func findNamed(path string, build native.Build) (string, error) {
	library, err := native.Resolve(path)
	if err != nil {
		return "", err
	}
	if _, err := openLibrary(library); err != nil {
		return "", err
	}
	if build == native.CUDA && !native.HasCUDA(library) {
		return "", fmt.Errorf("%s is %w, with no %s beside it", library, errCPUBuild, native.CUDAProvider)
	}
	return library, nil
}

func findInstalled(host runtimes.Host, build native.Build) string {
	reported := map[string]bool{}
	for _, candidate := range native.Installed() {
		library, err := openLibrary(candidate)
		switch {
		case err == nil && (build == native.CPU || native.HasCUDA(library)):
			return library
		case err != nil && !errors.Is(err, fs.ErrNotExist) && !reported[err.Error()]:
			reported[err.Error()] = true
			host.Logger.Warn("passing over an installed ONNX Runtime", "reason", err.Error())
		}
	}
	return ""
}
