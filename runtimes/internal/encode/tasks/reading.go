package tasks

import (
	"slices"
	"strconv"
	"strings"

	"github.com/ortserve/ortserve/codecs"
)

// Reading is how much of one text, or pair, a model read.
type Reading struct {
	PromptTokens int
	// TruncatedTo is the length that the text was cut to, or 0 if it is whole.
	TruncatedTo int
}

func (r Reading) reading() Reading { return r }

func readingsOf[T interface{ reading() Reading }](results []T) []Reading {
	return convertAll(results, T.reading)
}

// maxNamedTexts keeps a warning from growing with its request.
const maxNamedTexts = 8

// reply adds to a task's own results what was read of each text, and warns of those that were cut.
func (r *request) reply(readings []Reading, output []any, own tensors) *codecs.Encoding {
	own["prompt_tokens"] = column(readings, func(r Reading) int64 { return int64(r.PromptTokens) })
	own["truncated"] = column(readings, func(r Reading) bool { return r.TruncatedTo > 0 })
	var cut []string
	length := 0
	for i, reading := range readings {
		if reading.TruncatedTo > 0 {
			cut, length = append(cut, strconv.Itoa(i)), reading.TruncatedTo
		}
	}
	switch count := len(cut); {
	case count == 1:
		r.warn("text %s was truncated to %d tokens", cut[0], length)
	case count > maxNamedTexts:
		cut = slices.Replace(cut, maxNamedTexts, count, "...")
		fallthrough
	case count > 1:
		r.warn("%d texts were truncated to %d tokens: %s", count, length, strings.Join(cut, ", "))
	}
	return &codecs.Encoding{Output: output, Tensors: own, Warnings: r.warnings}
}
