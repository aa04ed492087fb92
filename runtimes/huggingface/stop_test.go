package huggingface

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestStopFilterHoldsBackOnlyWhatCouldBeAStop(t *testing.T) {
	filter := stopFilter{stops: []string{"DEFGHIJ"}}
	var sent []string
	for _, piece := range []string{"ABCDEF", "G", "x", "DEF", "G", "HI", "JK"} {
		text, _ := filter.push(piece)
		sent = append(sent, text)
	}
	assert.Equal(t, []string{"ABC", "", "DEFGx", "", "", "", ""}, sent)
}

// cutAtStop is the definition: the shortest prefix that ends in a stop.
func cutAtStop(text string, stops []string, keep bool) string {
	for end := range len(text) + 1 {
		longest := 0
		for _, stop := range stops {
			if strings.HasSuffix(text[:end], stop) {
				longest = max(longest, len(stop))
			}
		}
		if longest > 0 && keep {
			return text[:end]
		} else if longest > 0 {
			return text[:end-longest]
		}
	}
	return text
}

func TestStopFilterDoesNotDependOnTheSplit(t *testing.T) {
	letters := rapid.RuneFrom([]rune("abé☕"))
	rapid.Check(t, func(t *rapid.T) {
		pieces := rapid.SliceOf(rapid.StringOfN(letters, 0, 3, -1)).Draw(t, "pieces")
		filter := stopFilter{
			stops: rapid.SliceOfN(rapid.StringOfN(letters, 1, 4, -1), 0, 3).Draw(t, "stops"),
			keep:  rapid.Bool().Draw(t, "keep"),
		}
		var joined strings.Builder
		for _, piece := range pieces {
			text, stopped := filter.push(piece)
			if joined.WriteString(text); stopped {
				break
			}
		}
		require.Equal(t, cutAtStop(strings.Join(pieces, ""), filter.stops, filter.keep), joined.String()+filter.flush())
	})
}
