//go:build unix

package folder

import (
	"io/fs"
	"time"

	"golang.org/x/sys/unix"
)

func changeTime(path string, info fs.FileInfo) (changed time.Time, inode uint64) {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return info.ModTime(), 0
	}
	return time.Unix(stat.Ctim.Unix()), stat.Ino
}
