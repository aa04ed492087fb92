package caches

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/display"
	"github.com/ortserve/ortserve/runtimes/cached"
)

// Prune is the command `cache prune`.
type Prune struct {
	UnusedDays              int
	Downloads, DryRun, JSON bool
}

// outcome is what became of an item or, in a dry run, would have.
type outcome struct {
	cached.Item
	Removed bool `json:"removed"`
	// Reason is why it stays.
	Reason string `json:"reason,omitempty"`
}

// Run removes the items with these ids or, if there are none, all that it safely can.
// It fails if one that was named stays, or one cannot be removed.
func (c *Prune) Run(ctx context.Context, items []cached.Item, ids []string, out io.Writer) error {
	for _, id := range ids {
		if !slices.ContainsFunc(items, func(item cached.Item) bool { return item.ID == id }) {
			return fmt.Errorf("the cache has nothing with the id %q; see `ortserve cache list`", id)
		}
	}
	outcomes := []outcome{}
	var errs []error
	for _, item := range items {
		isNamed := slices.Contains(ids, item.ID)
		if len(ids) > 0 && !isNamed || ctx.Err() != nil {
			continue
		}
		reason, hasFailed := c.whyKept(ctx, item, isNamed), false
		if reason == "" && !c.DryRun {
			if err := item.Remove(); err != nil {
				reason, hasFailed = err.Error(), !errors.Is(err, cached.ErrInUse)
			}
		}
		if hasFailed || isNamed && reason != "" {
			errs = append(errs, errors.New(display.Text(item.ID+" stays: "+reason)))
		}
		outcomes = append(outcomes, outcome{item, reason == "", reason})
	}
	return errors.Join(append(errs, ctx.Err(), c.print(out, outcomes))...)
}

// whyKept is empty for an item that may go.
func (c *Prune) whyKept(ctx context.Context, item cached.Item, isNamed bool) string {
	switch {
	case item.InUse:
		return cached.ErrInUse.Error()
	case item.Keep != "":
		return item.Keep
	case isNamed:
	case item.Caution != "":
		return item.Caution + " (name it to remove it)"
	case item.Kind == cached.Download && !c.Downloads:
		return "other tools may read it (--downloads)"
	case !item.LastUsed.IsZero() && time.Since(item.LastUsed).Hours() < 24*float64(c.UnusedDays):
		return fmt.Sprintf("it was used in the last %d days (--unused-days)", c.UnusedDays)
	case item.MayBeUsedUnseen && c.UnusedDays > 0:
		return "servers may use it through a read-only mount, which records no use (--unused-days 0)"
	}
	if item.CheckSource != nil {
		if err := item.CheckSource(ctx); err != nil {
			return "it could not be downloaded again: " + err.Error()
		}
	}
	return ""
}

func (c *Prune) print(out io.Writer, outcomes []outcome) error {
	if c.JSON {
		return display.JSON(out, outcomes)
	}
	removed, summary := "removed", "Freed %s, and kept %s.\n"
	if c.DryRun {
		removed, summary = "would be removed", "This would free %s, and keep %s. Nothing was removed.\n"
	}
	rows := [][]string{append(slices.Clip(heading), "RESULT")}
	var freed, kept int64
	for _, o := range outcomes {
		if o.Removed {
			rows, freed = append(rows, append(rowOf(o.Item), removed)), freed+o.Bytes
		} else {
			rows, kept = append(rows, append(rowOf(o.Item), "kept: "+o.Reason)), kept+o.Bytes
		}
	}
	if err := display.Table(out, rows); err != nil {
		return err
	}
	_, err := fmt.Fprintf(out, summary, size(freed), size(kept))
	return err
}
