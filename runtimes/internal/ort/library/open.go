package library

/*
#cgo linux LDFLAGS: -ldl
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

// dlerror belongs to the thread, so it is read in the same call.
static void *open_shared(const char *name, char *error, size_t error_size) {
	void *handle = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
	if (!handle) snprintf(error, error_size, "%s", dlerror());
	return handle;
}

// OrtApiBase, which is the same in every release.
typedef struct {
	const void *(*get_api)(unsigned version);
	const char *(*get_version)(void);
} api_base;

typedef struct {
	const char *version, *path;
} runtime_info;

static runtime_info describe_runtime(void *handle) {
	const api_base *(*get_base)(void) = dlsym(handle, "OrtGetApiBase");
	Dl_info info;
	if (!get_base || !dladdr(get_base, &info)) return (runtime_info){0};
	return (runtime_info){get_base()->get_version(), info.dli_fname};
}
*/
import "C"

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unsafe"
)

// OpenShared opens a path, or a name that the dynamic loader looks up. A name
// that it does not find gives [fs.ErrNotExist].
func OpenShared(name string) (unsafe.Pointer, error) {
	cName := C.CString(name)
	defer C.free(unsafe.Pointer(cName))
	var buffer [1024]C.char
	if handle := C.open_shared(cName, &buffer[0], C.size_t(len(buffer))); handle != nil {
		return handle, nil
	}
	// A missing dependency reads the same, but under its own name.
	message := C.GoString(&buffer[0])
	if strings.HasPrefix(message, name+": cannot open shared object file: No such file") {
		return nil, fmt.Errorf("%s: %w", name, fs.ErrNotExist)
	}
	return nil, errors.New(message)
}

// Open checks that a path or name is an ONNX Runtime that is new enough,
// and returns its absolute path. One that is stays open.
func Open(name string) (string, error) {
	// Under cgo this reaches C's environment too. It must precede any of the
	// library's code.
	if os.Getenv("ORT_DISABLE_TELEMETRY") != "1" {
		if err := os.Setenv("ORT_DISABLE_TELEMETRY", "1"); err != nil {
			return "", err
		}
	}
	if err := checkWhole(name); err != nil {
		return "", err
	}
	handle, err := OpenShared(name)
	if err != nil {
		return "", fmt.Errorf("%s does not load: %w", name, err)
	}
	info := C.describe_runtime(handle)
	if info.version == nil {
		C.dlclose(handle)
		return "", fmt.Errorf("%s is not ONNX Runtime: it has no OrtGetApiBase", name)
	}
	path, version := name, C.GoString(info.version)
	if !filepath.IsAbs(name) {
		path = C.GoString(info.path)
	}
	if slices.Compare(majorMinor(version), majorMinor(OldestVersion)) < 0 {
		C.dlclose(handle)
		return "", fmt.Errorf("%s is ONNX Runtime %s, but %s or newer is needed", path, version, OldestVersion)
	}
	opened.Hold(path)
	return filepath.Abs(path)
}

func majorMinor(version string) []int {
	var major, minor int
	_, _ = fmt.Sscanf(version, "%d.%d", &major, &minor) // an unreadable version counts as too old
	return []int{major, minor}
}
