package generate

import (
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs/resolve"
	"github.com/ortserve/ortserve/runtimes/internal/generate/grammar"
	"github.com/ortserve/ortserve/runtimes/internal/text/chat"
	"github.com/ortserve/ortserve/runtimes/internal/text/parse"
)

// reply has the rules that a chat's sequences follow.
type reply struct {
	parse.Reply
	// required says that the answer is a call.
	required bool
	// isHooked says that a handler sees the text before it is taken apart.
	isHooked bool
	// delimiters are the special tokens that the format is written with.
	delimiters map[int32]string
	// lead holds the reply to a form or to a call's start, but for its reasoning.
	// calls holds one block of calls. Each is nil where the model is free.
	lead, calls *grammar.Grammar
}

func (g *Model) newReply(prompt chat.Prompt, call resolve.GenerateCall) (*reply, error) {
	r := &reply{required: call.Tools.Required, isHooked: call.Options.Private, delimiters: map[int32]string{}}
	r.Reply = parse.Reply{
		Format: prompt.Format, InReasoning: prompt.OpensReasoning,
		Tools: call.Tools.Callable, Several: call.Tools.Several, HasForm: !call.Options.Constraint.IsZero(),
	}
	if r.isHooked { // The model could write those too, so its grammar must know them as well as the parser.
		r.Format = r.OrHermes()
	}
	if r.isLed() && !prompt.MayReason {
		r.Reasoning = parse.Tags{}
	}
	unknown, hasUnknown := g.Tokenizer.Unknown()
	for _, delimiter := range r.Delimiters() {
		ids, err := g.Tokenizer.IDs(delimiter, false)
		if err != nil {
			return nil, err
		}
		for _, id := range ids {
			// An end token cannot be part of a call, so the model has to spell such a delimiter out.
			if g.Tokenizer.IsSpecial(id) && (!hasUnknown || id != unknown) && !slices.Contains(call.Options.EOSTokenIDs, id) {
				r.delimiters[id] = g.Tokenizer.Token(id)
			}
		}
	}
	return r, nil
}

func (r *reply) isLed() bool { return r.required || r.HasForm }

// switchesGrammars is false where one grammar, or none, holds from the first token to the last.
func (r *reply) switchesGrammars() bool {
	return r != nil && (len(r.Tools) > 0 || r.HasForm && r.Reasoning.Start != "")
}

// spell gives a special token's text if it means something where reader is.
func (r *reply) spell(token int32, reader *parse.Reader) string {
	if text := r.delimiters[token]; text != "" && reader.Expects(text) {
		return text
	}
	return ""
}

// replyFilter follows one sequence's text, and ends it with its last call. A nil one passes everything.
type replyFilter struct {
	*reply
	reader parse.Reader
	// held has followed a call, and is sent only if another comes.
	held string
}

func (r *reply) newFilter() *replyFilter {
	if r == nil {
		return nil
	}
	return &replyFilter{reply: r, reader: r.NewReader()}
}

// spell is [reply.spell] for a token that follows a text which has yet to be pushed.
func (f *replyFilter) spell(token int32, before string) string {
	if f == nil {
		return ""
	}
	reader := f.reader
	reader.Parse(before, false)
	return f.reply.spell(token, &reader)
}

func (f *replyFilter) push(piece string) (text string, hasCall, isOver bool) {
	if f == nil {
		return piece, false, false
	}
	f.reader.Parse(piece, false)
	text = f.held + piece
	end := max(len(text)-f.reader.Trailing(), 0)
	f.held = text[end:]
	return text[:end], f.reader.Phase() >= parse.Calling, f.reader.Phase() == parse.Over
}

// closing ends the reasoning that the prompt opened, if a finished text has not. After
// the hooks, a text with no end tag passes for an answer, and its calls for real ones.
func (f *replyFilter) closing(text string) string {
	if f == nil || !f.isHooked || !f.InReasoning || strings.Contains(text, f.Reasoning.End) {
		return ""
	}
	return f.Reasoning.End
}
