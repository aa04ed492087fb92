// Package parsetest reads replies for tests.
package parsetest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/text/parse"
)

// Message is a reply's deltas, joined.
type Message struct {
	Reasoning, Content string
	Calls              []Call
}

// Call has its arguments as JSON.
type Call struct{ Name, Arguments string }

// Read fails unless text gives the same message whole, cut in two at each byte, and in pieces of each size.
func Read(t testing.TB, reply *parse.Reply, options codecs.ParseOptions, text string) Message {
	t.Helper()
	whole := Join(t, reply.NewParser(options), text)
	for at := 1; at <= len(text); at++ {
		var pieces []string
		for start := 0; start < len(text); start += at {
			pieces = append(pieces, text[start:min(start+at, len(text))])
		}
		require.Equal(t, whole, Join(t, reply.NewParser(options), pieces...), "%q in pieces of %d", text, at)
		require.Equal(t, whole, Join(t, reply.NewParser(options), text[:at], text[at:]), "%q cut at %d", text, at)
	}
	return whole
}

// Join fails unless the deltas come in order: reasoning, content, and each call's name and arguments.
func Join(t testing.TB, parser codecs.Parser, pieces ...string) (m Message) {
	t.Helper()
	var last codecs.DeltaKind
	for i, piece := range pieces {
		for _, d := range parser.Parse(piece, i == len(pieces)-1) {
			switch {
			case d.Kind == codecs.DeltaReasoning && m.Content == "" && last < codecs.DeltaCallName:
				m.Reasoning += d.Text
			case d.Kind == codecs.DeltaContent && last < codecs.DeltaCallName:
				m.Content += d.Text
			case d.Kind == codecs.DeltaCallName && d.Call == len(m.Calls):
				m.Calls = append(m.Calls, Call{Name: d.Text})
			case d.Kind == codecs.DeltaCallArguments && d.Call == len(m.Calls)-1:
				m.Calls[d.Call].Arguments += d.Text
			default:
				t.Fatalf("%+v is out of order in %q", d, pieces)
			}
			last = d.Kind
		}
	}
	return m
}
