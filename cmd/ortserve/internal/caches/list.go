// Package caches does the work of the cache commands. Each is a struct of its flags.
package caches

import (
	"cmp"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/display"
	"github.com/ortserve/ortserve/runtimes/cached"
)

// List is the command `cache list`.
type List struct{ JSON bool }

// Run prints the items.
func (c *List) Run(items []cached.Item, out io.Writer) error {
	if c.JSON {
		return display.JSON(out, append([]cached.Item{}, items...))
	}
	rows, total := [][]string{heading}, int64(0)
	for _, item := range items {
		rows, total = append(rows, rowOf(item)), total+item.Bytes
	}
	if err := display.Table(out, rows); err != nil {
		return err
	}
	_, err := fmt.Fprintf(out, "That is %s in all.\n", size(total))
	return err
}

var heading = []string{"ID", "KIND", "SIZE", "LAST USED", "FOR"}

func rowOf(item cached.Item) []string {
	used := humanize.Time(item.LastUsed)
	if item.InUse {
		used = "in use"
	} else if item.LastUsed.IsZero() {
		used = "never"
	}
	return []string{item.ID, string(item.Kind), size(item.Bytes), used, item.Purpose}
}

func size(bytes int64) string { return cmp.Or(display.Bytes(bytes), "0B") }
