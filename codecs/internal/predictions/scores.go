package predictions

import (
	"bytes"
	"math"
	"slices"
	"strconv"

	"github.com/ortserve/ortserve/codecs"
)

// decimals is how many a probability keeps.
const decimals = 4

// scores are a dict from consecutive ids to their scores.
type scores struct {
	firstID int
	values  []float64
	// rounds marks probabilities, and quotes those of a mask, which are strings.
	rounds, quotes bool
}

func scoresOf(logits []float32, form codecs.PredictionForm) scores {
	s := scores{values: make([]float64, len(logits)), rounds: form.Probabilities}
	largest, sum := float64(slices.Max(logits)), 0.0
	for i, logit := range logits {
		s.values[i] = float64(logit)
		sum += math.Exp(s.values[i] - largest)
	}
	if len(logits) == 1 {
		// KServe fails on a lone label, whose softmax would always be 1. This makes it a sigmoid.
		sum += math.Exp(-largest)
	}
	for i := 0; s.rounds && i < len(logits); i++ {
		s.values[i] = math.Exp(s.values[i]-largest) / sum
	}
	return s
}

// apart has a dict for each id.
func (s scores) apart() []any {
	dicts := make([]any, len(s.values))
	for id := range dicts {
		dicts[id] = scores{firstID: id, values: s.values[id : id+1], rounds: s.rounds, quotes: s.rounds}
	}
	return dicts
}

// punctuation is what a dict's text has around its keys and strings, and after each key and value.
type punctuation struct{ key, quote, colon, comma string }

// MarshalJSON keeps the ids in the order of their numbers.
func (s scores) MarshalJSON() ([]byte, error) { return s.text(punctuation{`"`, `"`, ":", ","}), nil }

// python is the dict as Python prints it.
func (s scores) python() string { return string(s.text(punctuation{"", "'", ": ", ", "})) }

func (s scores) text(p punctuation) []byte {
	text := []byte{'{'}
	for i, value := range s.values {
		if i > 0 {
			text = append(text, p.comma...)
		}
		text = append(text, p.key+strconv.Itoa(s.firstID+i)+p.key+p.colon...)
		switch {
		case s.quotes:
			text = append(text, p.quote+strconv.FormatFloat(value, 'f', decimals, 64)+p.quote...)
		case s.rounds:
			text = appendFloat(text, math.Round(value*math.Pow10(decimals))/math.Pow10(decimals))
		default:
			text = appendFloat(text, value)
		}
	}
	return append(text, '}')
}

// appendFloat writes a point even in a whole number, so that Python reads a float.
func appendFloat(text []byte, value float64) []byte {
	start := len(text)
	if text = strconv.AppendFloat(text, value, 'f', -1, 64); !bytes.ContainsRune(text[start:], '.') {
		text = append(text, ".0"...)
	}
	return text
}
