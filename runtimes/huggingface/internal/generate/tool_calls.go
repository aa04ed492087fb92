package generate

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/resolve"
	"github.com/ortserve/ortserve/runtimes/internal/text/chat"
	"github.com/ortserve/ortserve/runtimes/internal/text/parse"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
)

// toolWriter lets a model write freely until it starts a call, and then holds
// it to the tools' schemas. Each stretch is a generation of its own, whose
// prompt has all that came before.
type toolWriter struct {
	inner writer
	resolve.ToolRules
	format chat.CallFormat
	// startsInReasoning says that the prompt has opened the model's reasoning.
	startsInReasoning bool
}

func (g toolWriter) write(ctx context.Context, b batch, emit func(codecs.Chunk) error) ([]codecs.Generation, error) {
	started := time.Now()
	replies := make([]codecs.Generation, b.options.NumReturnSequences)
	for i := range replies {
		r := &toolReply{toolWriter: g, options: b.options, literals: b.literals, prompt: b.texts[0], given: len(b.texts[0]), index: i, emit: emit, started: started}
		r.options.Seed += uint64(i)
		if i == 0 {
			r.onCut = b.onCut
		}
		if b.options.ReturnFullText {
			r.unsent = r.prompt
		}
		var err error
		if r.result.FinishReason, err = r.writeAll(ctx); err != nil {
			return nil, err
		}
		r.result.Text = r.text.String() + r.unsent
		if err := r.finish(); err != nil {
			return nil, err
		}
		replies[i] = r.result
	}
	return replies, nil
}

// toolReply is one sequence in the making.
type toolReply struct {
	toolWriter
	options codecs.GenerateOptions
	// prompt grows by the reply from the given bytes on.
	prompt   string
	given    int
	literals []tokenizer.Span
	onCut    func(text, tokens, kept int)
	index    int
	emit     func(codecs.Chunk) error
	started  time.Time

	result codecs.Generation
	text   strings.Builder
	unsent string
	// A stretch's last chunk waits, in case it is the reply's last too. So do
	// those that may open an unmarked call. Their text is in unsent.
	waiting []codecs.Chunk
}

func (r *toolReply) writeAll(ctx context.Context) (codecs.FinishReason, error) {
	for calls := 0; ; calls++ {
		marker := r.format.Marker
		if calls > 0 || !r.Required {
			reason, opener, err := r.writeText(ctx)
			if opener == "" {
				return reason, err
			} else if opener != marker {
				marker = ""
			}
		}
		if marker != "" {
			r.prompt += marker + r.format.Before
		}
		r.unsent += parse.CallStart + "\n"
		options := r.nextOptions()
		options.Constraint, options.Stop, options.MinNewTokens, options.MinLength = r.Constraint(r.format.ArgumentsKey), nil, 0, 0
		options.CleanUpTokenizationSpaces, options.ForcedEOS = false, nil
		call, err := r.run(ctx, options)
		if err != nil || call.FinishReason != codecs.FinishEOS {
			return call.FinishReason, err
		}
		r.unsent += "\n" + parse.CallEnd
		r.prompt += r.format.After
		if !r.Several || r.format.After == "" || marker == "" || !r.options.Constraint.IsZero() || r.isSpent(r.nextOptions()) {
			return codecs.FinishEOS, nil
		}
	}
}

// writeText ends with the reply, or else at the opener of a call.
func (r *toolReply) writeText(ctx context.Context) (_ codecs.FinishReason, opener string, err error) {
	if r.options.Constraint.IsZero() {
		return r.writeFreely(ctx)
	}
	// An answer's form leaves no room for a call, so a free draft decides.
	draft := &toolReply{toolWriter: r.toolWriter, options: r.options, prompt: r.prompt, given: r.given, literals: r.literals, started: r.started}
	draft.options.Constraint = codecs.Constraint{}
	if _, opener, err = draft.writeFreely(ctx); opener != "" || err != nil {
		return "", opener, err
	}
	answer, err := r.run(ctx, r.nextOptions())
	return answer.FinishReason, "", err
}

// writeFreely passes over the openers that the model only reasons about.
func (r *toolReply) writeFreely(ctx context.Context) (_ codecs.FinishReason, opener string, _ error) {
	for openers := r.openers(); ; {
		options := r.nextOptions()
		options.Stop, options.IncludeStop, options.Details = slices.Concat(openers, options.Stop), false, true
		text, err := r.run(ctx, options)
		opener, rest := stopOf(text, openers)
		if opener != "" && parse.IsReasoning(r.prompt[r.given:], r.startsInReasoning) {
			r.prompt, r.unsent = r.prompt+opener+rest, r.unsent+opener+rest
			continue
		}
		if opener != "" && opener != r.format.Marker && opener != parse.CallStart {
			r.forgetOpener()
		}
		if opener == "" {
			r.result.Stop = text.Stop
		}
		if opener == "" && r.options.IncludeStop {
			stop, _ := stopOf(text, r.options.Stop)
			r.unsent += stop
		}
		return text.FinishReason, opener, err
	}
}

// forgetOpener drops the tokens that began an unmarked call, which is written anew from its start.
func (r *toolReply) forgetOpener() {
	r.waiting = slices.DeleteFunc(r.waiting, func(chunk codecs.Chunk) bool { return r.isPastEnd(chunk.Token) })
	r.result.Tokens = slices.DeleteFunc(r.result.Tokens, r.isPastEnd)
}

func (r *toolReply) length() int { return r.text.Len() + len(r.unsent) }

func (r *toolReply) isPastEnd(token codecs.Token) bool {
	return r.options.Details && token.Offset >= r.length()
}

func (r *toolReply) openers() []string {
	openers := []string{cmp.Or(r.format.Marker, parse.CallStart)}
	if r.format.Marker != parse.CallStart && r.format.Marker != "" {
		// No call may reach the text without having been held to its schema.
		openers = append(openers, parse.CallStart)
	}
	if r.format.Unmarked {
		openers = append(openers, `{"type": "function", "name"`)
		for _, t := range r.Callable {
			openers = append(openers, `{"name": "`+t.Name+`"`, `{"name":"`+t.Name+`"`, `[{"name": "`+t.Name+`"`)
		}
	}
	return openers
}

// stopOf is the one of these stops that ended a generation, if one did, and
// what its last token had after it.
func stopOf(g codecs.Generation, stops []string) (stop, rest string) {
	if g.FinishReason != codecs.FinishStop {
		return "", ""
	}
	var spelled strings.Builder
	for _, token := range g.Tokens {
		spelled.WriteString(token.Text)
	}
	for _, stop := range stops {
		if _, rest, found := strings.Cut(spelled.String(), stop); found {
			return stop, rest
		}
	}
	return "", ""
}

// nextOptions leaves a stretch what the reply has not used.
func (r *toolReply) nextOptions() codecs.GenerateOptions {
	o, used := r.options, r.result.GeneratedTokens
	o.NumReturnSequences, o.ReturnFullText = 1, false
	if used == 0 {
		return o
	}
	if o.MaxLength == 0 || o.MaxNewTokens > 0 {
		o.MaxNewTokens = cmp.Or(o.MaxNewTokens, codecs.DefaultNewTokens) - used
	} else {
		o.MaxNewTokens = o.MaxLength - r.result.PromptTokens - used
	}
	if o.MaxTime > 0 {
		o.MaxTime = max(o.MaxTime-time.Since(r.started), time.Nanosecond)
	}
	o.MaxLength, o.LengthIsDefault, o.PromptDetails = 0, true, false
	o.MinNewTokens, o.MinLength = max(o.MinNewTokens-used, 0), 0
	o.BeginSuppressTokens, o.DecayStart = nil, o.DecayStart-used
	return o
}

func (r *toolReply) isSpent(next codecs.GenerateOptions) bool {
	return r.result.GeneratedTokens > 0 && next.MaxNewTokens < 1
}

// run generates one stretch, and adds it to the reply and to the prompt.
func (r *toolReply) run(ctx context.Context, options codecs.GenerateOptions) (codecs.Generation, error) {
	if r.isSpent(options) {
		return codecs.Generation{FinishReason: codecs.FinishLength}, nil
	}
	offset, onCut, earlier := r.length(), r.onCut, len(r.waiting)
	r.onCut = nil // The reply tells of its own prompt only.
	b := batch{texts: []string{r.prompt}, options: options, literals: r.literals, resumes: len(r.prompt) > r.given, onCut: onCut}
	generations, err := r.inner(ctx, b, func(chunk codecs.Chunk) error {
		if err := r.release(earlier); err != nil {
			return err
		}
		chunk.Token.Offset += offset
		earlier, r.unsent = 0, r.unsent+chunk.Text
		if r.waiting = append(r.waiting, codecs.Chunk{Token: chunk.Token, Prompt: chunk.Prompt, PromptTokens: chunk.PromptTokens, CachedTokens: chunk.CachedTokens}); chunk.Finished != nil {
			return nil
		}
		settled := len(r.waiting)
		for r.format.Unmarked && settled > 0 && r.isPastEnd(r.waiting[settled-1].Token) {
			settled--
		}
		return r.release(settled)
	})
	if err != nil {
		return codecs.Generation{}, err
	}
	stretch := generations[0]
	if r.result.GeneratedTokens == 0 {
		r.result.PromptTokens, r.result.CachedTokens, r.result.Prompt = stretch.PromptTokens, stretch.CachedTokens, stretch.Prompt
	}
	if r.options.Details {
		for _, token := range stretch.Tokens {
			token.Offset += offset
			r.result.Tokens = append(r.result.Tokens, token)
		}
	}
	r.result.GeneratedTokens += stretch.GeneratedTokens
	// A model may repeat, letter by letter, the control token that a user typed.
	if typed := r.literals; len(typed) > 0 && !options.KeepSpecialTokens && stretch.Text != "" {
		r.literals = append(slices.Clip(typed), tokenizer.Span{Start: len(r.prompt), End: len(r.prompt) + len(stretch.Text)})
	}
	r.prompt += stretch.Text
	return stretch, nil
}

// release sends so many of the chunks that wait.
func (r *toolReply) release(count int) error {
	for _, chunk := range r.waiting[:count] {
		if err := r.send(chunk); err != nil {
			return err
		}
	}
	r.waiting = slices.Delete(r.waiting, 0, count)
	return nil
}

func (r *toolReply) finish() error {
	if len(r.waiting) == 0 {
		r.waiting = []codecs.Chunk{{}}
	}
	r.waiting[len(r.waiting)-1].Finished = &r.result
	return r.release(len(r.waiting))
}

func (r *toolReply) send(chunk codecs.Chunk) error {
	chunk.Index, chunk.Text, r.unsent = r.index, r.unsent, ""
	r.text.WriteString(chunk.Text)
	if !r.options.Details {
		chunk.Token = codecs.Token{}
	}
	if r.emit == nil {
		return nil
	}
	return r.emit(chunk)
}
