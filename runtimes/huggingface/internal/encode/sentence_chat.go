package encode

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/encode/encoder"
	"github.com/ortserve/ortserve/runtimes/internal/encode/tasks"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
	"github.com/ortserve/ortserve/runtimes/internal/text/chat"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
	"github.com/ortserve/ortserve/v2/jsontree"
)

// messageForm is how sentence-transformers puts texts through a model's chat template.
type messageForm struct {
	// isDefault says that no file asks for it, so that it holds only if the model has a template.
	isDefault bool
	// format is flat for a content that is a string, and structured for a list of parts. The template decides any other.
	format           string
	generationPrompt bool
	// losesSuffix cuts a long text without putting back what the template writes after it.
	losesSuffix bool
	variables   jsontree.Object
}

// readArguments takes those of apply_chat_template. Any that it does not know is a variable of the template.
func (f *messageForm) readArguments(arguments map[string]any) error {
	if err := templateKwargs.Check(arguments, keys.Writer{}); err != nil {
		return err
	}
	f.generationPrompt, f.losesSuffix = arguments["add_generation_prompt"] == true, arguments["restore_suffix"] == false
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		if templateKwargs.Has(name) {
			continue
		}
		switch value := arguments[name].(type) {
		case map[string]any, []any:
			return fmt.Errorf("%.60s: only a string, a number, true or false is supported", name)
		case int64:
			f.variables = f.variables.With(name, int(value))
		default:
			f.variables = f.variables.With(name, value)
		}
	}
	return nil
}

// templated makes sequences through a chat template.
type templated struct {
	messageForm
	templates *chat.Templates
}

// structuredMarks are what the library takes for signs of a template that reads parts.
var structuredMarks = []string{"content[0]", ".type", "'type'", `"type"`, "message.content["}

var errDropsPair = errors.New("the chat template does not show messages of the roles query and document")

// open is nil if texts go to the tokenizer as they are. It tries the template on so many texts.
func (f *messageForm) open(ctx context.Context, templates *chat.Templates, texts int) (*templated, error) {
	sources := templates.Sources()
	if f == nil || f.isDefault && len(sources) == 0 {
		return nil, nil
	}
	if len(sources) == 0 {
		return nil, errors.New("its files put each text through a chat template, but it has none; copy its chat_template.jinja too")
	}
	t := &templated{*f, templates}
	if t.format != "flat" && t.format != "structured" {
		t.format = "flat"
		if len(sources) > 1 || slices.ContainsFunc(structuredMarks, func(mark string) bool { return strings.Contains(sources[0], mark) }) {
			t.format = "structured"
		}
	}
	if err := templates.Problem(); err != nil {
		return nil, err
	}
	if texts == 1 {
		_, err := t.render(ctx, "", "text")
		return t, err
	}
	const query, document = "first query", "second document"
	base, err := t.render(ctx, "", query, document)
	otherQuery, queryErr := t.render(ctx, "", "another", document)
	otherDocument, documentErr := t.render(ctx, "", query, "another")
	if errors.Join(err, queryErr, documentErr) != nil || otherQuery.Text == base.Text || otherDocument.Text == base.Text {
		return nil, errDropsPair
	}
	return t, nil
}

// render takes one text, which is the user's, or a query and a document. A prompt is the system's message.
func (t *templated) render(ctx context.Context, prompt string, texts ...string) (chat.Prompt, error) {
	conversation := codecs.Chat{Variables: t.variables, AddGenerationPrompt: t.generationPrompt}
	add := func(role, text string) {
		var content any = text
		if t.format == "structured" {
			content = jsontree.Array{jsontree.Object{}.With("type", "text").With("text", text)}
		}
		conversation.Messages = append(conversation.Messages, jsontree.Object{}.With("role", role).With("content", content))
	}
	if prompt != "" {
		add("system", prompt)
	}
	if len(texts) == 1 {
		add("user", texts[0])
	} else {
		add("query", texts[0])
		add("document", texts[1])
	}
	return t.templates.Render(ctx, conversation)
}

// textReader makes the sequence of one text or a pair.
type textReader func(texts ...string) (encoder.Sequence, tasks.Reading, error)

// reader is for one call.
func (t *templated) reader(ctx context.Context, m *Model, cut tasks.Truncation, prompt string, texts int) textReader {
	tokenize := func(texts ...string) ([]int32, error) {
		if err := m.CheckTextSize(texts...); err != nil {
			return nil, err
		}
		rendered, err := t.render(ctx, prompt, texts...)
		if err == nil {
			err = m.CheckTextSize(rendered.Text)
		}
		if err != nil {
			return nil, err
		}
		return m.Tokenizer.IDs(rendered.Text, false, rendered.Literals...)
	}
	// suffix is the tokens with which the template ends, whatever the texts. The fillers are the library's.
	suffix := sync.OnceValues(func() ([]int32, error) {
		short, shortErr := tokenize(slices.Repeat([]string{"0"}, texts)...)
		long, longErr := tokenize(slices.Repeat([]string{"1 2 3 4"}, texts)...)
		return commonSuffix(short, long), errors.Join(shortErr, longErr)
	})
	limit := m.truncation(cut, tokenizer.LongestFirst)
	return func(texts ...string) (s encoder.Sequence, read tasks.Reading, err error) {
		ids, err := tokenize(texts...)
		if err == nil && cut.Enabled && len(ids) > limit.MaxLength {
			var ending []int32
			if !t.losesSuffix {
				ending, err = suffix()
			}
			ids, read.TruncatedTo = cutBefore(ending, ids, limit), limit.MaxLength
		}
		if err == nil {
			err = m.limit.check(len(ids))
		}
		if err == nil {
			err = chargeRuns(ctx, len(ids)*queuedTokenCost)
		}
		if err != nil {
			return s, read, err
		}
		read.PromptTokens = len(ids)
		s, err = m.sequence(tokenizer.Encoding{IDs: ids})
		return s, read, err
	}
}

// commonSuffix is empty if it would be all of one.
func commonSuffix(a, b []int32) []int32 {
	for count := range min(len(a), len(b)) {
		if a[len(a)-1-count] != b[len(b)-1-count] {
			return a[len(a)-count:]
		}
	}
	return nil
}

// cutBefore cuts ids to the limit, and writes ending over the last of them.
func cutBefore(ending, ids []int32, limit tokenizer.Truncation) []int32 {
	if limit.KeepEnd {
		ids = ids[len(ids)-limit.MaxLength:]
	}
	ending = ending[max(len(ending)-limit.MaxLength, 0):]
	return slices.Concat(ids[:limit.MaxLength-len(ending)], ending)
}
