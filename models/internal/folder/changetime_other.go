//go:build !unix

package folder

import (
	"io/fs"
	"time"
)

func changeTime(_ string, info fs.FileInfo) (changed time.Time, inode uint64) {
	return info.ModTime(), 0
}
