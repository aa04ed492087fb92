package python

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/ortserve/ortserve/runtimes/cached"
)

var (
	environmentName = regexp.MustCompile(`^[0-9a-f]{32}$`)
	// firstWord leaves out a line's options and addresses, which may hold a password.
	firstWord = regexp.MustCompile(`(?m)^\s*(\w[\w.-]*(?:==[\w.]+)?)(?:[\s\[<>=!~;@]|$)`)
)

// Items lists the environments in a cache.
func Items(cacheDir string) (items []cached.Item) {
	root := filepath.Join(cacheDir, environmentsDir)
	entries, _ := os.ReadDir(root)
	for _, entry := range entries {
		if entry.IsDir() && environmentName.MatchString(entry.Name()) {
			items = append(items, itemOf(filepath.Join(root, entry.Name())))
		}
	}
	return items
}

func itemOf(dir string) cached.Item {
	marker := filepath.Join(dir, completeMarker)
	locks := []string{dir + buildLockSuffix, marker}
	item := cached.Item{ID: cached.ShortID(filepath.Base(dir)), Kind: cached.Python, Path: dir, InUse: cached.IsHeld(locks...)}
	item.Bytes, _ = cached.Measure(dir)
	info, err := os.Stat(marker)
	wasComplete := err == nil
	item.Remove = func() error {
		return cached.Claim(locks, func() error {
			if !wasComplete && isComplete(dir) {
				return cached.ErrInUse
			}
			// The marker goes first, so that what an interruption leaves is built again.
			if err := os.RemoveAll(marker); err != nil {
				return err
			}
			return os.RemoveAll(dir)
		})
	}
	if !wasComplete {
		item.Purpose = "an unfinished installation of a handler's packages"
		return item
	}
	requirements, _ := os.ReadFile(marker)
	item.Purpose = "a handler's packages:"
	for _, name := range firstWord.FindAllStringSubmatch(string(requirements), mostNamed) {
		item.Purpose += " " + name[1]
	}
	item.Purpose, item.LastUsed = strings.TrimSuffix(item.Purpose, ":"), info.ModTime()
	item.Caution = "installing its packages again may give other versions"
	return item
}

// mostNamed packages are enough to recognize a list by.
const mostNamed = 5
