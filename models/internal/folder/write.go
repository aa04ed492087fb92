package folder

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"
)

const (
	// stagingName lies inside the folder being written, which may be a mount
	// point. For as long as it is there, the folder holds no model.
	stagingName = ".ortserve-partial"
	// In it are the content, and the list of what is being moved out of that.
	contentName = "content"
	movingName  = "moving"
)

// ErrUnfinished explains a [Listing] that is Unfinished.
var ErrUnfinished = errors.New("`ortserve pull --output` is still writing this folder, or was stopped; wait for it, or run it again")

// WriteWhole has write fill a hidden folder, and moves its content into dir
// once that has succeeded. dir must be new, empty, or left by a killed run.
func WriteWhole(dir string, write func(staging string) error) error {
	_, err := os.Stat(dir)
	isNew := err != nil
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	lock := flock.New(dir, flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	// An error is from a file system that cannot lock a folder.
	if locked, err := lock.TryLock(); !locked && err == nil {
		return fmt.Errorf("another process is writing %s", dir)
	}
	if err := undo(dir); err != nil {
		return err
	}
	present, err := namesIn(dir)
	if err != nil {
		return err
	}
	if present = slices.DeleteFunc(present, func(name string) bool { return name == "lost+found" }); len(present) > 0 {
		return fmt.Errorf("%s already holds %s: the output folder must be new or empty", dir, present[0])
	}
	if err := fill(dir, write); err != nil {
		return errors.Join(err, undo(dir))
	}
	// The mark and the list go in one step, which completes the folder.
	done := filepath.Join(dir, stagingName+".done")
	if err := os.Rename(filepath.Join(dir, stagingName), done); err != nil {
		return errors.Join(err, undo(dir))
	}
	if err := os.RemoveAll(done); err != nil || !isNew {
		return err
	}
	return closeLikeContent(dir)
}

func fill(dir string, write func(staging string) error) error {
	content := filepath.Join(dir, stagingName, contentName)
	// Nobody else may look in before the files have their modes.
	if err := os.MkdirAll(content, 0o700); err != nil {
		return err
	}
	if err := write(content); err != nil {
		return err
	}
	names, err := namesIn(content)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, stagingName, movingName), []byte(strings.Join(names, "/")), 0o644); err != nil {
		return err
	}
	for _, name := range names {
		if err := os.Rename(filepath.Join(content, name), filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

// undo removes what an unfinished run put in dir, and nothing else.
func undo(dir string) error {
	staging := filepath.Join(dir, stagingName)
	moving, _ := os.ReadFile(filepath.Join(staging, movingName))
	present, err := namesIn(dir)
	if err != nil {
		return err
	}
	for name := range strings.SplitSeq(string(moving), "/") {
		if slices.Contains(present, name) {
			if err := os.RemoveAll(filepath.Join(dir, name)); err != nil {
				return err
			}
		}
	}
	return os.RemoveAll(staging)
}

func namesIn(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}
