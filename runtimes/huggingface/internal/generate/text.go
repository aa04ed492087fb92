package generate

import (
	"strings"
	"time"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
)

// textWriter turns one sequence's tokens into text. Streamed or not, a reply is
// the join of its chunks.
type textWriter struct {
	tokenizer *tokenizer.Tokenizer
	options   *codecs.GenerateOptions
	stream    *tokenizer.Stream
	stops     stopFilter
	cleaner   tokenizer.SpaceCleaner
	// chat is nil unless the text is a chat's reply.
	chat *replyFilter
	// speller is nil unless details are wanted.
	speller *speller
	// input is the prompt or the source, and offsets place a prompt's tokens in its text.
	input   []int32
	offsets []int
	prompt  string
	// echo is the prompt, until the first chunk has carried it.
	echo   string
	text   strings.Builder
	result codecs.Generation
	// firstToken and lastToken are a tokenClock's.
	firstToken, lastToken time.Time
}

func newTextWriter(t *tokenizer.Tokenizer, options *codecs.GenerateOptions, text string, request *engine.Request) *textWriter {
	w := &textWriter{
		tokenizer: t,
		options:   options,
		stream:    t.NewStream(request.Prompt, !options.KeepSpecialTokens),
		stops:     stopFilter{stops: options.Stop, keep: options.IncludeStop},
		input:     request.Prompt,
		prompt:    text,
	}
	if request.Source != nil {
		w.input = request.Source
	}
	w.result.PromptTokens = len(w.input)
	if options.ReturnFullText {
		w.echo = text
	}
	if options.Details {
		w.speller = newSpeller(t, request.Prompt, len(w.echo), options.CleanUpTokenizationSpaces)
		if options.KeepSpecialTokens {
			w.speller.stream, w.speller.opens = t.NewStream(request.Prompt, false), false
		}
	}
	return w
}

func (w *textWriter) write(event engine.Event) codecs.Chunk {
	if !w.options.HidesPrompt {
		w.result.CachedTokens = event.Reused
	}
	chunk := codecs.Chunk{Index: event.Output, PromptTokens: w.result.PromptTokens, CachedTokens: w.result.CachedTokens}
	reason := event.Finish
	if w.result.GeneratedTokens == 0 && w.options.PromptDetails {
		w.result.Prompt = describePrompt(w.tokenizer, w.input, w.prompt, w.offsets, event)
		chunk.Prompt = w.result.Prompt
	}
	if w.options.EchoOnly {
		w.result.Text, w.result.FinishReason = w.echo, reason
		chunk.Text, chunk.Finished = w.echo, &w.result
		return chunk
	}
	var decoded string
	special := w.tokenizer.IsSpecial(event.Token)
	// An end token with a text of its own would spoil a constrained one. A
	// special one is kept only as a stop string is.
	isShown := reason != codecs.FinishEOS || w.options.Constraint.IsZero() && (!special || w.options.IncludeStop)
	w.stops.waived = waivedStops(w.options, w.result.GeneratedTokens)
	if isShown {
		decoded = w.stream.Next(event.Token)
	}
	// A special token has no text, but some set a reply's parts apart, and callers name others in stops.
	var delimiter, unseen string
	if special && reason != codecs.FinishEOS && !w.options.KeepSpecialTokens {
		if delimiter = w.chat.spell(event.Token, decoded+w.stream.Held()); delimiter == "" && isSpelledIn(w.options.Stop, w.tokenizer.Token(event.Token)) {
			unseen = w.tokenizer.Token(event.Token)
		}
	}
	// Llama 2 spells a newline as a byte, which the stream holds until the next token.
	if held := w.stream.Held(); reason != "" || held != "" && (delimiter+unseen != "" || w.stops.wouldStop(decoded+held)) {
		decoded += w.stream.Flush()
	}
	w.result.GeneratedTokens++
	if w.options.Details {
		chunk.Token = w.speller.next(sample.Scored{Token: event.Token, Logprob: event.Logprob}, event.Top, reason != "")
		if !isShown && !special {
			chunk.Token.Text = ""
		}
		w.speller.skip(len(delimiter))
		w.result.Tokens = append(w.result.Tokens, chunk.Token)
	}

	decoded, hasCall, isOver := w.chat.push(decoded + delimiter)
	if hasCall { // Nothing may cut or change its arguments.
		w.stops.waived = w.options.Stop
	}
	text, stopped := w.stops.push(decoded, unseen)
	if stopped {
		reason, w.result.Stop = codecs.FinishStop, w.stops.found
	} else if isOver {
		reason = codecs.FinishEOS
	}
	if reason != "" {
		text += w.stops.flush()
	}
	if w.options.CleanUpTokenizationSpaces && hasCall {
		text = w.cleaner.Flush() + text
	} else if w.options.CleanUpTokenizationSpaces {
		if text = w.cleaner.Push(text); reason != "" {
			text += w.cleaner.Flush()
		}
	}
	chunk.Text, w.echo = w.echo+text, ""
	w.text.WriteString(chunk.Text)
	if reason != "" {
		closing := w.chat.closing(w.generated())
		w.result.Text, w.result.FinishReason = w.text.String()+closing, reason
		chunk.Text, chunk.Finished = chunk.Text+closing, &w.result
	}
	return chunk
}

// generated is the text so far, without the prompt.
func (w *textWriter) generated() string {
	if w.options.ReturnFullText {
		return strings.TrimPrefix(w.text.String(), w.prompt)
	}
	return w.text.String()
}
