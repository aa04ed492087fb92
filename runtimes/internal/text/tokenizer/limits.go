package tokenizer

import (
	"fmt"
	"time"
)

// Only a tokenizer's own regular expressions, which backtrack, can take more
// than linear time, and only its normalizers and decoders can make a text grow without end.
const (
	maxRegexBytes       = 8 << 20 // with Unicode classes spelled out
	maxReplacementBytes = 256
	// A normalized text may be maxGrowth times as long, plus growthSlack bytes.
	// The most that Unicode's own forms give is 11 times.
	maxGrowth, growthSlack = 64, 4 << 10
)

// maxRegexTime is for one text. It is a variable for tests.
var maxRegexTime = 20 * time.Second

// refusal unwinds the pipeline, whose stages have no errors to pass on.
type refusal struct{ error }

func recoverRefusal(err *error) {
	switch cause := recover().(type) {
	case nil:
	case refusal:
		*err = cause.error
	default:
		panic(cause)
	}
}

func tooSlow() refusal {
	return refusal{fmt.Errorf("the tokenizer's regular expressions take more than %s on this text; shorten it, or its runs of like characters", maxRegexTime)}
}

func checkGrowth(before, after int) {
	if after > maxGrowth*before+growthSlack {
		panic(refusal{fmt.Errorf("the tokenizer's normalizers make a text more than %d times as long", maxGrowth)})
	}
}

// decoderGrowth is the most that one decoder multiplies a text's length by,
// apart from a space for each token.
func (c *component) decoderGrowth() float64 {
	switch literal := valueOr(c.Pattern.String, ""); {
	case c.Type != "Replace":
		return 1
	case literal != "":
		return max(1, float64(len(c.Content))/float64(len(literal)))
	default: // It may match nothing, on both sides of a byte.
		return float64(1 + 2*len(c.Content))
	}
}

func checkReplacement(option, text string) error {
	if len(text) > maxReplacementBytes {
		return fmt.Errorf("%s has %d bytes, and the limit is %d", option, len(text), maxReplacementBytes)
	}
	return nil
}

// backtracks reports whether c has a regular expression that no scanner stands in for.
func (c *component) backtracks() bool {
	return c.count(func(c *component) bool { return c.Pattern.Regex != nil && scanners[*c.Pattern.Regex] == nil }) > 0
}
