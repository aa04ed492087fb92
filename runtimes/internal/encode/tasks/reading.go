package tasks

import (
	"slices"
	"strconv"
	"strings"

	"github.com/ortserve/ortserve/codecs"
)

// Reading is in every task's result.
type Reading codecs.Reading

func (r Reading) reading() codecs.Reading { return codecs.Reading(r) }

func readingsOf[T interface{ reading() codecs.Reading }](results []T) []codecs.Reading {
	return convertAll(results, T.reading)
}

// maxNamedTexts keeps a warning from growing with its request.
const maxNamedTexts = 8

// reply adds to a task's own results what was read of each text, and warns of those that were cut.
func (r *request) reply(readings []codecs.Reading, output []any, own columns) *codecs.Result {
	var cut []string
	length := 0
	for i, reading := range readings {
		if reading.TruncatedTo > 0 {
			cut, length = append(cut, strconv.Itoa(i)), reading.TruncatedTo
		}
	}
	switch count := len(cut); {
	case count == 1:
		r.Warn("text %s was truncated to %d tokens", cut[0], length)
	case count > maxNamedTexts:
		cut = slices.Replace(cut, maxNamedTexts, count, "...")
		fallthrough
	case count > 1:
		r.Warn("%d texts were truncated to %d tokens: %s", count, length, strings.Join(cut, ", "))
	}
	return &codecs.Result{Output: output, Readings: readings, Columns: own}
}
