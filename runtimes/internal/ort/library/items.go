package library

import (
	"os"
	"path/filepath"
	"regexp"

	"github.com/ortserve/ortserve/runtimes/cached"
)

// opened holds the libraries that this process has loaded, since their providers are opened later, by path.
var opened cached.Holder

// folderPattern tells what a fetch made from what else may be beside it.
var folderPattern = regexp.MustCompile(`^((\d+\.\d+\.\d+)-(\w+-\w+-(?:cpu|cuda)))(\.partial)?$`)

// Items lists the libraries that any release has fetched into the cache.
func (s Source) Items() (items []cached.Item) {
	root := filepath.Dir(s.folder(""))
	entries, _ := os.ReadDir(root)
	for _, entry := range entries {
		name := folderPattern.FindStringSubmatch(entry.Name())
		if name == nil || !entry.IsDir() {
			continue
		}
		dir, version, isPartial := filepath.Join(root, entry.Name()), name[2], name[4] != ""
		locks := []string{filepath.Join(root, name[1]+".lock"), filepath.Join(dir, linuxLibrary), filepath.Join(dir, darwinLibrary)}
		item := cached.Item{
			ID: entry.Name(), Kind: cached.Library, Purpose: "ONNX Runtime " + version + " for " + name[3], Path: dir, InUse: cached.IsHeld(locks...),
			Remove: func() error { return cached.Claim(locks, func() error { return os.RemoveAll(dir) }) },
		}
		bytes, touched := cached.Measure(dir)
		if item.Bytes = bytes; isPartial {
			item.Purpose = "an unfinished fetch of " + item.Purpose
		} else if item.LastUsed = touched; version == Version {
			item.Keep = "this release runs on it"
		} else {
			item.MayBeUsedUnseen = true
		}
		items = append(items, item)
	}
	return items
}
