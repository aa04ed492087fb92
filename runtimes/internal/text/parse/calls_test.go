package parse

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
)

func TestCallsAreReadWhereverTheTextIsCut(t *testing.T) {
	type function struct{ name, arguments string }
	const arguments = `{"a": {"b": "}\"</tool_call>\\"}, "c": [{}]}`
	for _, c := range []struct {
		text, content string
		calls         []function
	}{
		{"a <b> <tool_cal \n", "a <b> <tool_cal \n", nil},
		{"<tool_call>\n{\"name\": \"f", "<tool_call>\n{\"name\": \"f", nil},
		{"<tool_call>\n{\"name\": \"f\", \"arguments\": {\"a\"", "", []function{{"f", `{"a"`}}},
		{
			"Look é \n<tool_call>\n{\"name\": \"f\", \"arguments\": " + arguments + "}\n</tool_call>\n" +
				"<tool_call>\n{ \"name\":\"g\",\"parameters\":{}}\n</tool_call>\n",
			"Look é", []function{{"f", arguments}, {"g", "{}"}},
		},
	} {
		for size := 1; size <= len(c.text); size++ {
			reader := New(false, codecs.ParseOptions{Calls: true})
			var content string
			var calls []function
			for start := 0; start < len(c.text); start += size {
				for _, d := range reader.Parse(c.text[start:min(start+size, len(c.text))], start+size >= len(c.text)) {
					switch d.Kind {
					case codecs.DeltaCallName:
						require.Len(t, calls, d.Call)
						calls = append(calls, function{name: d.Text})
					case codecs.DeltaCallArguments:
						calls[d.Call].arguments += d.Text
					default:
						content += d.Text
					}
				}
			}
			require.Equal(t, c.content, content, "pieces of %d", size)
			require.Equal(t, c.calls, calls, "pieces of %d", size)
		}
	}
}
