package seldon

import (
	"maps"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/convention"
	"github.com/ortserve/ortserve/codecs/internal/quote"
	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

var (
	// messageInputs have an element for each message. The agent leaves out one that would be all empty.
	messageInputs = []string{"role", "content", "type", "tool_calls", "tool_call_id"}
	// toolInputs are members of the body.
	toolInputs = []string{"tools", "tool_choice", "parallel_tool_calls"}
)

// reader holds a request's inputs.
type reader struct {
	texts map[string][]string
	// valuesLeft bounds all the JSON in them together.
	valuesLeft int
}

// readBody gives the body that the agent was sent, less its model.
func readBody(req *v2.InferRequest) (v2.Parameters, error) {
	sent, _ := params.AsObject(req.Parameters[bodyKey])
	body := v2.Parameters{}
	for name, value := range req.Parameters {
		if name != bodyKey && name != chatKey && name != embeddingsKey && !convention.IsProtocolKey(name) {
			body[name] = value
		}
	}
	maps.Copy(body, req.Fields)
	maps.Copy(body, sent)
	known := []string{"input"}
	if isChat(req) {
		known = slices.Concat(messageInputs, toolInputs)
	}
	r, err := newReader(req.Inputs, known)
	if err != nil {
		return nil, err
	}
	if !isChat(req) {
		body["input"] = anyOf(r.texts["input"])
		return body, nil
	}
	if body["messages"], err = r.messages(); err != nil {
		return nil, err
	}
	return body, r.addTools(body)
}

func newReader(inputs []v2.Tensor, known []string) (*reader, error) {
	r := &reader{texts: map[string][]string{}, valuesLeft: params.MaxChatValues}
	for _, input := range inputs {
		if _, isRepeated := r.texts[input.Name]; isRepeated || !slices.Contains(known, input.Name) {
			return nil, codecs.Invalid("input %s has no place in a request with %s, which takes one each of %s",
				quote.Value(input.Name), bodyKey, strings.Join(known, ", "))
		}
		count, err := input.Len()
		if err != nil || input.Datatype != v2.Bytes {
			return nil, codecs.Invalid("input %q must be a list of BYTES", input.Name)
		}
		if r.valuesLeft -= count; r.valuesLeft <= 0 {
			return nil, tooManyValues()
		}
		if r.texts[input.Name], err = input.Strings(); err != nil {
			return nil, codecs.Invalid("input %q: %w", input.Name, err)
		}
	}
	return r, nil
}

func tooManyValues() error {
	return v2.Errorf(v2.TooLarge, "the inputs hold more than %d values; split the request", params.MaxChatValues)
}

func anyOf(texts []string) []any {
	values := make([]any, len(texts))
	for i, text := range texts {
		values[i] = text
	}
	return values
}

func (r *reader) parse(input, text string) (any, error) {
	value, err := params.ParseEmbeddedJSON(text, r.valuesLeft)
	if err != nil {
		return nil, codecs.Invalid("input %q must hold JSON: %w", input, err)
	}
	if r.valuesLeft -= countValues(value); r.valuesLeft <= 0 {
		return nil, tooManyValues()
	}
	return value, nil
}

func countValues(value any) int {
	items, _ := value.([]any)
	if members, isObject := params.AsObject(value); isObject {
		items = slices.Collect(maps.Values(members))
	}
	count := 1
	for _, item := range items {
		count += countValues(item)
	}
	return count
}

func (r *reader) parseAll(input string, texts []string) (values []any, err error) {
	values = make([]any, len(texts))
	for i := 0; i < len(texts) && err == nil; i++ {
		values[i], err = r.parse(input, texts[i])
	}
	return values, err
}

// list is what an input has for one message. A lone message's list is the whole
// input. With several, each element is a JSON list of strings, or is empty.
func (r *reader) list(input string, message int) ([]string, error) {
	texts := r.texts[input]
	if len(r.texts["role"]) == 1 || len(texts) == 0 {
		return texts, nil
	}
	if texts[message] == "" {
		return nil, nil
	}
	value, err := r.parse(input, texts[message])
	if err != nil {
		return nil, err
	}
	items, isList := value.([]any)
	if !isList || slices.ContainsFunc(items, func(item any) bool { return !params.IsText(item) }) {
		return nil, codecs.Invalid(`input %q: element %d must be a JSON list of strings, such as ["Hello"], since there are several messages`, input, message)
	}
	return params.DecodeList(items, params.DecodeString)
}

func (r *reader) messages() (messages []any, err error) {
	count := len(r.texts["role"])
	for _, input := range messageInputs {
		if n := len(r.texts[input]); n > 0 && n != count && (count > 1 || input == "tool_call_id") {
			return nil, codecs.Invalid("input %q has %d elements, but role has %d: send one for each message", input, n, count)
		}
	}
	messages = make([]any, count)
	for i := 0; i < count && err == nil; i++ {
		messages[i], err = r.message(i)
	}
	return messages, err
}

func (r *reader) message(i int) (_ map[string]any, err error) {
	message := map[string]any{"role": r.texts["role"][i]}
	if message["content"], err = r.content(i); err != nil {
		return nil, err
	}
	if ids := r.texts["tool_call_id"]; len(ids) > 0 && ids[i] != "" {
		message["tool_call_id"] = ids[i]
	}
	calls, err := r.list("tool_calls", i)
	if err == nil && len(calls) > 0 {
		message["tool_calls"], err = r.parseAll("tool_calls", calls)
	}
	return message, err
}

// content is a string or a list of parts. One of another type than text is refused further on.
func (r *reader) content(message int) (any, error) {
	texts, err := r.list("content", message)
	if err != nil {
		return nil, err
	}
	types, err := r.list("type", message)
	switch {
	case err != nil:
		return nil, err
	case len(types) == 0:
		types = slices.Repeat([]string{"text"}, max(1, len(texts)))
	case len(texts) > 0 && len(texts) != len(types):
		return nil, codecs.Invalid("message %d has %d parts in content, but %d in type", message, len(texts), len(types))
	}
	if len(texts) == 0 {
		texts = make([]string, len(types))
	}
	if len(types) == 1 && types[0] == "text" {
		return texts[0], nil
	}
	parts := make([]any, len(types))
	for i, kind := range types {
		part := map[string]any{kind: texts[i]}
		part["type"], parts[i] = kind, part
	}
	return parts, nil
}

func (r *reader) addTools(body v2.Parameters) (err error) {
	for _, input := range toolInputs {
		switch texts := r.texts[input]; {
		case len(texts) == 0:
		case input == "tools":
			body[input], err = r.parseAll(input, texts)
		case len(texts) > 1:
			err = codecs.Invalid("input %q has %d elements: send one", input, len(texts))
		case texts[0] == "null":
		case strings.HasPrefix(texts[0], "{"):
			body[input], err = r.parse(input, texts[0])
		default: // The agent takes the quotes off a string.
			body[input] = texts[0]
		}
		if err != nil {
			return err
		}
	}
	return nil
}
