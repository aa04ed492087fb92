package huggingface

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/engine"
	"github.com/ortserve/ortserve/runtimes/internal/sample"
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
	// input is the prompt or the source, and previous the last token so far.
	input    []int32
	previous int32
	// echo is the prompt, until the first chunk has carried it.
	echo   string
	text   strings.Builder
	result codecs.Generation
	// lastToken is a tokenClock's.
	lastToken time.Time
}

func newTextWriter(t *tokenizer.Tokenizer, options *codecs.GenerateOptions, text string, request *engine.Request) *textWriter {
	w := &textWriter{
		tokenizer: t,
		options:   options,
		stream:    t.NewStream(request.Prompt, true),
		stops:     stopFilter{stops: options.Stop, keep: options.IncludeStop},
		input:     request.Prompt,
		previous:  request.Prompt[len(request.Prompt)-1],
	}
	if request.Source != nil {
		w.input = request.Source
	}
	w.result.PromptTokens = len(w.input)
	if options.ReturnFullText {
		w.echo = text
	}
	return w
}

func (w *textWriter) write(event engine.Event) codecs.Chunk {
	chunk := codecs.Chunk{Index: event.Output}
	reason := finishReasons[event.Finish]
	var decoded string
	// An end token with a text of its own would spoil a constrained one.
	if reason != codecs.FinishEOS || w.options.Constraint.IsZero() {
		decoded = w.stream.Next(event.Token)
	}
	// Llama 2 spells a newline as a byte, which the stream holds until the next token.
	if held := w.stream.Held(); reason != "" || held != "" && w.stops.wouldStop(decoded+held) {
		decoded += w.stream.Flush()
	}
	if w.result.GeneratedTokens++; w.result.GeneratedTokens == 1 && w.options.PromptDetails {
		w.result.Prompt = w.describePrompt(event)
		chunk.Prompt = w.result.Prompt
	}
	special := w.tokenizer.IsSpecial(event.Token)
	if w.options.Details {
		chunk.Token = w.describe(event.Token, decoded, event.Logprob)
		chunk.Token.Top = w.describeRivals(event.Top, chunk.Token, w.previous)
		w.result.Tokens, w.previous = append(w.result.Tokens, chunk.Token), event.Token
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

// describe spells out a special token, which adds nothing to the text.
func (w *textWriter) describe(id int32, text string, logprob float32) codecs.Token {
	token := codecs.Token{ID: id, Text: text, Logprob: logprob, Special: w.tokenizer.IsSpecial(id)}
	if token.Special {
		token.Text = w.tokenizer.Token(id)
	}
	return token
}

// describeRivals spells each as it would read after previous, in chosen's place.
func (w *textWriter) describeRivals(rivals []sample.Scored, chosen codecs.Token, previous int32) (tokens []codecs.Token) {
	for _, rival := range rivals {
		text := chosen.Text
		if rival.Token != chosen.ID {
			stream := w.tokenizer.NewStream([]int32{previous}, true)
			text = stream.Next(rival.Token) + stream.Flush()
		}
		tokens = append(tokens, w.describe(rival.Token, text, rival.Logprob))
	}
	return tokens
}

func (w *textWriter) describePrompt(event engine.Event) []codecs.Token {
	logprobs := event.PromptLogprobs
	stream := w.tokenizer.NewStream(nil, true)
	tokens := make([]codecs.Token, len(w.input))
	for i, id := range w.input {
		text, logprob := stream.Next(id), float32(math.NaN())
		if i == len(w.input)-1 {
			text += stream.Flush()
		}
		if i > 0 && i <= len(logprobs) {
			logprob = logprobs[i-1]
		}
		tokens[i] = w.describe(id, text, logprob)
		if i > 0 && i <= len(event.PromptTop) {
			tokens[i].Top = w.describeRivals(event.PromptTop[i-1], tokens[i], w.input[i-1])
		}
	}
	return tokens
}
