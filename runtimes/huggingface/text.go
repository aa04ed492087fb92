package huggingface

import (
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/engine"
	"github.com/ortserve/ortserve/runtimes/internal/tokenizer"
)

var finishReasons = map[engine.Finish]codecs.FinishReason{
	engine.ReachedEOS:      codecs.FinishEOS,
	engine.ReachedLength:   codecs.FinishLength,
	engine.ReachedDeadline: codecs.FinishTime,
}

// textWriter turns one sequence's tokens into text. Streamed or not, a reply is
// the join of its chunks.
type textWriter struct {
	tokenizer *tokenizer.Tokenizer
	options   *codecs.GenerateOptions
	stream    *tokenizer.Stream
	stops     stopFilter
	cleaner   tokenizer.SpaceCleaner
	// echo is the prompt, until the first chunk has carried it.
	echo   string
	text   strings.Builder
	result codecs.Generation
}

func newTextWriter(t *tokenizer.Tokenizer, options *codecs.GenerateOptions, text string, prompt []int32) *textWriter {
	w := &textWriter{
		tokenizer: t,
		options:   options,
		stream:    t.NewStream(prompt, true),
		stops:     stopFilter{stops: options.Stop, keep: options.IncludeStop},
		result:    codecs.Generation{PromptTokens: len(prompt)},
	}
	if options.ReturnFullText {
		w.echo = text
	}
	return w
}

func (w *textWriter) write(event engine.Event) codecs.Chunk {
	chunk := codecs.Chunk{Index: event.Request}
	reason := finishReasons[event.Finish]
	decoded := w.stream.Next(event.Token)
	if reason != "" {
		decoded += w.stream.Flush()
	}
	w.result.GeneratedTokens++
	special := w.tokenizer.IsSpecial(event.Token)
	if w.options.Details {
		chunk.Token = codecs.Token{ID: event.Token, Text: decoded, Logprob: event.Logprob, Special: special}
		if special {
			chunk.Token.Text = w.tokenizer.Token(event.Token)
		}
		w.result.Tokens = append(w.result.Tokens, chunk.Token)
	}

	text, stopped := w.stops.push(decoded)
	// A special token such as <|im_end|> has no text, but callers name it as a stop.
	if stopped || (special && reason != codecs.FinishEOS && slices.Contains(w.options.Stop, w.tokenizer.Token(event.Token))) {
		reason = codecs.FinishStop
	}
	if reason != "" {
		text += w.stops.flush()
	}
	if w.options.CleanUpTokenizationSpaces {
		if text = w.cleaner.Push(text); reason != "" {
			text += w.cleaner.Flush()
		}
	}
	chunk.Text, w.echo = w.echo+text, ""
	w.text.WriteString(chunk.Text)
	if reason != "" {
		w.result.Text, w.result.FinishReason = w.text.String(), reason
		chunk.Finished = &w.result
	}
	return chunk
}
