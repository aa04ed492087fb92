package library

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// Resolve turns a library file, or a folder that holds one, into the file's
// absolute path. The folder may be an unpacked release or Python package.
func Resolve(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	if !info.IsDir() {
		return path, nil
	}
	found := librariesIn(path, filepath.Join(path, "lib"), filepath.Join(path, "capi"))
	if len(found) == 0 {
		return "", fmt.Errorf("the folder %s holds no %s", path, libraryPattern())
	}
	return found[0], nil
}

// installed lists where a library may already be, best first: beside the
// binary, then on the system. A bare file name is for the dynamic loader to
// look up.
func installed() []string {
	var found []string
	if binary, err := os.Executable(); err == nil {
		if target, err := filepath.EvalSymlinks(binary); err == nil {
			binary = target
		}
		found = librariesIn(filepath.Dir(binary))
	}
	if runtime.GOOS == "darwin" {
		// No bare names: this loader would also try the working directory.
		folders := append(filepath.SplitList(os.Getenv("DYLD_LIBRARY_PATH")), "/opt/homebrew/lib", "/usr/local/lib")
		return append(found, librariesIn(folders...)...)
	}
	return append(append(found, linuxLibrary, "libonnxruntime.so"), librariesIn("/usr/local/lib")...)
}

func libraryPattern() string {
	if runtime.GOOS == "darwin" {
		return "libonnxruntime.*dylib"
	}
	return "libonnxruntime.so*"
}

func librariesIn(folders ...string) []string {
	var found []string
	for _, folder := range folders {
		entries, _ := os.ReadDir(folder) // a folder that cannot be read holds none
		for _, entry := range entries {
			if ok, _ := filepath.Match(libraryPattern(), entry.Name()); ok && !entry.IsDir() {
				found = append(found, filepath.Join(folder, entry.Name()))
			}
		}
	}
	return found
}

// checkWhole refuses a file that is cut off, which would crash the dynamic
// loader rather than fail it.
func checkWhole(library string) error {
	if runtime.GOOS != "linux" || !strings.Contains(library, "/") {
		return nil
	}
	// Section headers come last, so parsing them notices a missing end.
	file, err := elf.Open(library)
	if err != nil {
		return fmt.Errorf("%s is not a whole shared library: %w", library, err)
	}
	return file.Close()
}
