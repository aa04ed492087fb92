// Package realpath follows the links in a path as the kernel does, even into
// another container.
//
// KServe's modelcars link a model's folder to /proc/PID/root/models. That
// "root" reads as a link to "/", but opens the other process's files, so
// [filepath.EvalSymlinks] ends at a /models of our own.
package realpath

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
)

// maxLinks is Linux's own limit.
const maxLinks = 40

const processRoot = `^/proc/\d+(/task/\d+)?/root`

var (
	isProcessRoot = regexp.MustCompile(processRoot + `$`).MatchString
	inProcessRoot = regexp.MustCompile(processRoot + `(/|$)`).MatchString
)

// Of is the absolute path that path leads to. The only link left in it is a
// process's root at its start.
func Of(path string) (string, error) {
	if !filepath.IsAbs(path) {
		dir, err := os.Getwd()
		if err != nil {
			return "", err
		}
		// Cleaning would take a ".." back over a link.
		path = dir + "/" + path
	}
	resolved, pending := "/", strings.Split(path, "/")
	for links := 0; len(pending) > 0; {
		element := pending[0]
		pending = pending[1:]
		if element == ".." && isProcessRoot(resolved) {
			// No path spells what lies above another process's root.
			return "", &fs.PathError{Op: "resolve", Path: path, Err: syscall.EXDEV}
		}
		// Looked up as written, so that ".." after a file fails.
		info, err := os.Lstat(strings.TrimSuffix(resolved, "/") + "/" + element)
		if err != nil {
			return "", err
		}
		next := filepath.Join(resolved, element)
		if info.Mode()&fs.ModeSymlink == 0 || isProcessRoot(next) {
			resolved = next
			continue
		}
		if links++; links > maxLinks {
			return "", &fs.PathError{Op: "resolve", Path: path, Err: syscall.ELOOP}
		}
		target, err := os.Readlink(next)
		if err != nil {
			return "", err
		}
		// Even below another process's root, the kernel starts an absolute link at ours.
		if filepath.IsAbs(target) {
			resolved = "/"
		}
		pending = append(strings.Split(target, "/"), pending...)
	}
	return resolved, nil
}

// IsForeign reports whether a resolved path lies below a process's root.
func IsForeign(resolved string) bool { return inProcessRoot(resolved) }
