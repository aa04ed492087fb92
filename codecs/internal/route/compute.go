package route

import (
	"net/http"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/ortserve/ortserve/codecs"
)

// Compute sets the headers in which Hugging Face's servers say what ran where.
func Compute(w http.ResponseWriter, device string, inputs []codecs.Part) {
	count := 0
	for _, part := range inputs {
		count += characters(part)
	}
	w.Header().Set("X-Compute-Type", device)
	w.Header().Set("X-Compute-Characters", strconv.Itoa(count))
}

// Time sets the headers in which they say how long it took.
func Time(w http.ResponseWriter, took time.Duration) {
	w.Header().Set("X-Compute-Time", strconv.FormatFloat(took.Seconds(), 'f', 6, 64))
	w.Header().Set("X-Total-Time", strconv.FormatInt(took.Milliseconds(), 10))
}

func characters(value any) (count int) {
	switch v := value.(type) {
	case codecs.Text:
		return characters(string(v))
	case codecs.JSON:
		return characters(v.Value)
	case string:
		return utf8.RuneCountInString(v)
	case []any:
		for _, item := range v {
			count += characters(item)
		}
	case map[string]any:
		for _, item := range v {
			count += characters(item)
		}
	}
	return count
}
