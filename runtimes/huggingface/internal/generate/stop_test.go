package generate

import (
	"slices"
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
		text, _ := filter.push(piece, "")
		sent = append(sent, text)
	}
	assert.Equal(t, []string{"ABC", "", "DEFGx", "", "", "", ""}, sent)
}

func TestAStopStringMaySpellASpecialToken(t *testing.T) {
	// Each step is a token's text, and its spelling if it is special.
	steps := [][2]string{{"Hi\n", ""}, {"", "<a>"}, {"us", ""}, {"\n", ""}, {"", "<b>"}, {"", "<a>"}, {"us", ""}, {"ers", ""}}
	for keep, want := range map[bool]string{false: "Hi\nus", true: "Hi\nus\nuser"} {
		filter, joined := stopFilter{stops: []string{"\n<a>user", "b"}, keep: keep}, ""
		for i, step := range steps {
			text, stopped := filter.push(step[0], step[1])
			joined += text
			require.Equal(t, i == len(steps)-1, stopped)
		}
		assert.Equal(t, want, joined)
	}
}

func TestAWaivedStopIsNotFoundLater(t *testing.T) {
	filter := stopFilter{stops: []string{"ab", "abab!"}, waived: []string{"ab"}}
	_, stopped := filter.push("ab", "")
	require.False(t, stopped)
	filter.waived = nil
	_, stopped = filter.push("a", "")
	require.False(t, stopped)
	text, stopped := filter.push("b", "")
	assert.True(t, stopped)
	assert.Equal(t, "ab", text)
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

// stopLetters are few, so that stops overlap, and of one to three bytes.
var stopLetters = rapid.RuneFrom([]rune("abé☕"))

func TestStopFilterDoesNotDependOnTheSplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOfN(stopLetters, 0, 20, -1).Draw(t, "text")
		stops := rapid.SliceOfN(rapid.StringOfN(stopLetters, 1, 4, -1), 0, 3).Draw(t, "stops")
		keep := rapid.Bool().Draw(t, "keep")
		var splits [][][]byte
		for at := range len(text) + 1 {
			splits = append(splits, [][]byte{[]byte(text[:at]), []byte(text[at:])}, slices.Collect(slices.Chunk([]byte(text), at+1)))
		}
		for _, pieces := range splits {
			filter := stopFilter{stops: stops, keep: keep}
			var joined strings.Builder
			for _, piece := range pieces {
				sent, stopped := filter.push(string(piece), "")
				if joined.WriteString(sent); stopped {
					break
				}
			}
			require.Equal(t, cutAtStop(text, stops, keep), joined.String()+filter.flush(), "%q", pieces)
		}
	})
}
