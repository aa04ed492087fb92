package folder

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ortserve/ortserve/models/internal/sniff"
	"github.com/ortserve/ortserve/runtimes"
)

// SettingsFile marks a folder as a model of its own.
const SettingsFile = "model-settings.json"

// maxEntries stops a walk that was pointed at far more than a model.
const maxEntries = 100_000

// Files are one model's files on disk.
type Files struct {
	Root Root
	// Dir is the model's resolved folder.
	Dir string
	// Label is the model's path as the user would write it.
	Label string
	// Shared says that Dir holds other things too, as a lone ONNX file's
	// folder does. Its subfolders are not listed then.
	Shared bool
	// Except are resolved subfolders that belong to something else.
	Except []string
}

var _ runtimes.Files = (*Files)(nil)

func (f *Files) String() string { return f.Label }

// List leaves out hidden files and subfolders that are models themselves.
func (f *Files) List(ctx context.Context) ([]string, error) {
	var names []string
	seen := 0
	var walk func(prefix string, trail []string) error
	walk = func(prefix string, trail []string) error {
		listing, err := f.Root.ReadDir(trail[len(trail)-1])
		if err != nil {
			return fmt.Errorf("%s: %w", filepath.Join(f.Label, prefix), err)
		}
		if prefix != "" && slices.Contains(listing.Files, SettingsFile) {
			return nil
		}
		for _, name := range listing.Files {
			names = append(names, path.Join(prefix, name))
		}
		if f.Shared {
			return nil
		}
		if seen += len(listing.Files) + len(listing.Folders); seen > maxEntries {
			return fmt.Errorf("%s holds over %d files: give the model a folder of its own", f.Label, maxEntries)
		}
		for _, sub := range listing.Folders {
			if slices.Contains(trail, sub.Dir) || slices.Contains(f.Except, sub.Dir) {
				continue
			}
			if err := walk(path.Join(prefix, sub.Name), append(trail, sub.Dir)); err != nil {
				return err
			}
		}
		return ctx.Err()
	}
	if err := walk("", []string{f.Dir}); err != nil {
		return nil, err
	}
	slices.Sort(names)
	return names, nil
}

// Stat describes the file that name leads to.
func (f *Files) Stat(_ context.Context, name string) (runtimes.FileInfo, error) {
	info, _, err := f.stat(name)
	return info, err
}

func (f *Files) stat(name string) (_ runtimes.FileInfo, changed time.Time, _ error) {
	if !filepath.IsLocal(filepath.FromSlash(name)) {
		return runtimes.FileInfo{}, changed, fmt.Errorf("%s: %.200q leads outside the model's folder", f.Label, name)
	}
	resolved, info, err := f.Root.regular(f.Dir, name)
	if err != nil {
		return runtimes.FileInfo{}, changed, fmt.Errorf("%s: %.200q: %w", f.Label, name, err)
	}
	// The change time and the inode catch copies that preserve size and mtime.
	var stat unix.Stat_t
	if changed = info.ModTime(); unix.Stat(resolved, &stat) == nil {
		changed = time.Unix(stat.Ctim.Unix())
	}
	identity := fmt.Sprintf("%d-%d-%d-%d", info.Size(), info.ModTime().UnixNano(), changed.UnixNano(), stat.Ino)
	return runtimes.FileInfo{Size: info.Size(), Identity: identity}, changed, nil
}

// Fetch checks the file and returns its path.
func (f *Files) Fetch(_ context.Context, name string) (string, error) {
	if _, _, err := f.stat(name); err != nil {
		return "", err
	}
	local := filepath.Join(f.Dir, filepath.FromSlash(name))
	if err := sniff.Check(local, name); err != nil {
		return "", err
	}
	return local, nil
}
