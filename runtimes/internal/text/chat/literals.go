package chat

import (
	"context"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/text/chat/jinja"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
)

// ControlFinder is [tokenizer.Tokenizer.Controls].
type ControlFinder func(text string) ([]tokenizer.Span, error)

// A disguise rewrites a text that has control tokens at these spans.
type disguise func(text string, controls []tokenizer.Span) string

// These are noncharacters, which Unicode keeps for a program's own use.
const markBefore, markAfter = "\uFDD0", "\uFDD1"

// rewriteUntrusted passes every text of the request through rewrite, but for what
// the system or the assistant has said, and the special tokens that the template is given.
func (c *conversation) rewriteUntrusted(rewrite func(string) string) {
	for i, message := range c.messages {
		if !slices.Contains([]string{"system", "developer", "assistant"}, roleOf(message)) {
			c.messages[i] = jinja.MapStrings(message, rewrite).(*jinja.Dict)
			continue
		}
		for _, key := range []string{"name", "tool_calls", "tool_call_id", "tools"} {
			if value, found := message.Get(key); found {
				message.Set(key, jinja.MapStrings(value, rewrite))
			}
		}
	}
	for name, value := range c.variables {
		if name != "messages" && !strings.HasSuffix(name, "_token") {
			c.variables[name] = jinja.MapStrings(value, rewrite)
		}
	}
}

// typedControls has the untrusted texts that spell a control token.
func (c *conversation) typedControls(find ControlFinder) (typed map[string][]tokenizer.Span, err error) {
	typed = map[string][]tokenizer.Span{}
	c.rewriteUntrusted(func(text string) string {
		var spans []tokenizer.Span
		if err == nil {
			spans, err = find(text)
		}
		if len(spans) > 0 {
			typed[text] = spans
		}
		return text
	})
	return typed, err
}

// literals finds where the typed control tokens are in the rendered chat. The
// template has seen the messages as they were sent, and is now run on a
// disguised copy, to see which bytes follow the disguise.
func (t *Templates) literals(ctx context.Context, chat codecs.Chat, mends int, prompt string, typed map[string][]tokenizer.Span) ([]tokenizer.Span, error) {
	renderIn := func(d disguise) (string, error) {
		c, err := t.open(ctx, chat, mends)
		if err != nil {
			return "", err
		}
		c.rewriteUntrusted(func(text string) string {
			if typed[text] == nil {
				return text
			}
			return d(text, typed[text])
		})
		return c.prompt(ctx)
	}
	swapped, err := renderIn(swapControls)
	if err == nil && len(swapped) == len(prompt) {
		return differences(prompt, swapped), nil
	}
	// The template looks for the tokens, to remove them or to act on them.
	if err == nil && haveSameControls(prompt, swapped, t.findControls) {
		return nil, nil
	}
	if marked, err := renderIn(markControls); err == nil {
		if plain, spans := readMarks(marked); plain == prompt {
			return spans, nil
		}
	}
	return nil, codecs.Refuse("messages",
		"a message, a tool or a variable spells a control token that this model's chat template rewrites, so it cannot be kept as text; leave it out")
}

// swapControls changes the tokens' characters, but not their size, even as JSON.
func swapControls(text string, controls []tokenizer.Span) string {
	swapped := []byte(text)
	for _, span := range controls {
		for at, r := range text[span.Start:span.End] {
			switch at += span.Start; {
			case unicode.IsSpace(r) || unicode.IsControl(r) || strings.ContainsRune(`"'\`, r):
			case r >= utf8.RuneSelf:
				utf8.EncodeRune(swapped[at:], r^1)
			case unicode.ToLower(r) == 'x':
				swapped[at] = 'y'
			default:
				swapped[at] = 'x'
			}
		}
	}
	return string(swapped)
}

func differences(a, b string) (spans []tokenizer.Span) {
	for i := range len(a) {
		switch last := len(spans) - 1; {
		case a[i] == b[i]:
		case last >= 0 && spans[last].End == i:
			spans[last].End++
		default:
			spans = append(spans, tokenizer.Span{Start: i, End: i + 1})
		}
	}
	return spans
}

func haveSameControls(a, b string, find ControlFinder) bool {
	inA, errA := find(a)
	inB, errB := find(b)
	return errA == nil && errB == nil && slices.EqualFunc(inA, inB, func(x, y tokenizer.Span) bool { return a[x.Start:x.End] == b[y.Start:y.End] })
}

// markControls leaves each token whole, and the text's ends as they are.
func markControls(text string, controls []tokenizer.Span) string {
	marks, end := map[int]string{}, len(strings.TrimRightFunc(text, tokenizer.IsPythonSpace))
	for _, span := range controls {
		if span.End < end {
			marks[span.End] = markAfter + marks[span.End]
		} else {
			marks[span.Start] += markBefore
		}
	}
	var marked strings.Builder
	for at, r := range text {
		marked.WriteString(marks[at])
		marked.WriteRune(r)
	}
	return marked.String()
}

// readMarks removes the marks, and gives the byte that each pointed at.
func readMarks(marked string) (_ string, spans []tokenizer.Span) {
	var plain strings.Builder
	for _, r := range marked {
		switch at := plain.Len(); string(r) {
		case markBefore:
			spans = append(spans, tokenizer.Span{Start: at, End: at + 1})
		case markAfter:
			spans = append(spans, tokenizer.Span{Start: at - 1, End: at})
		default:
			plain.WriteRune(r)
		}
	}
	slices.SortFunc(spans, func(a, b tokenizer.Span) int { return a.Start - b.Start })
	return plain.String(), spans
}
