package codecs

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

// Result is the answer to a [Request].
type Result struct {
	// Options are what a generation ran with. Seed matters under DoSample.
	Options GenerateOptions
	// Prompts are the texts that were continued, as the caller may see them.
	Prompts []string
	// Generations has Options.NumReturnSequences for each input, in order.
	Generations []Generation
	// RunnersUp has, for each input, the sequences that best_of passed over.
	RunnersUp [][]Generation
	// StartsInReasoning says that a chat's prompt has opened the model's
	// reasoning, so that a reply has no [ReasoningStart] of its own.
	StartsInReasoning bool
	// Embeddings has one for each input of [TaskSentenceEmbeddings].
	Embeddings []Embedding

	// Value, unless nil, is a handler's reply. It is the body on POST / and
	// TEI's routes, and "output" on V2. Other routes go on reading the fields
	// above, which [Result.SetValue] keeps in step with it.
	Value json.RawMessage

	// Ignored names the keys that had no effect. Warnings explains those, and
	// whatever else the caller should know.
	Ignored  []string
	Warnings []string

	task     string
	encoding *Encoding
	chat     *chatCall
}

// Embedding is one text's vector.
type Embedding struct {
	Vector       []float32
	PromptTokens int
}

func newResult(task string, r *params.Report, req *Request, s *params.Scope) *Result {
	result := &Result{task: task, Ignored: r.Ignored(), Warnings: r.Warnings()}
	if len(result.Warnings) > 0 {
		result.Warnings = convertAll(result.Warnings, spellingsOf(req, s).apply)
	}
	return result
}

func (r *Result) warnOfCut(text, tokens, kept int) {
	name := "the prompt"
	if len(r.Prompts) > 1 {
		name = fmt.Sprint("prompt ", text)
	}
	r.Warnings = append(r.Warnings, fmt.Sprintf("%s was truncated from %d tokens to %d", name, tokens, kept))
}

// Outputs is what transformers' pipeline would return, as a list. It has one
// element for each input, except where the pipeline spreads a lone input's
// results over the list, or ranks the inputs.
func (r *Result) Outputs() ([]json.RawMessage, error) {
	output, err := r.pipelineOutput()
	if err != nil {
		return nil, err
	}
	elements, err := output.Strings()
	return convertAll(elements, func(element string) json.RawMessage { return json.RawMessage(element) }), err
}

func (r *Result) pipelineOutput() (v2.Tensor, error) {
	if r.encoding != nil {
		return r.encoding.tensor(pipelineOutput.name)
	}
	b := batch{key: resultKey(r.task), sequences: r.Generations}
	if r.Options.NumReturnSequences > 1 {
		b.perText = r.Options.NumReturnSequences
	}
	return encodePipelineOutput(b)
}

// OutputsByInput is Outputs with no lone input's results spread over the list.
// It is for a request that is not Lone, and has so many inputs.
func (r *Result) OutputsByInput(inputs int) (json.RawMessage, error) {
	outputs, err := r.Outputs()
	if err != nil {
		return nil, err
	}
	list, err := json.Marshal(outputs)
	isSpread := r.task == TaskFillMask || r.task == TaskQuestionAnswering && len(outputs) != 1
	if inputs == 1 && isSpread {
		list = slices.Concat([]byte("["), list, []byte("]"))
	}
	return list, err
}

// PromptTokens counts the tokens that the model read, over all the inputs.
func (r *Result) PromptTokens() (total int) {
	for i := 0; i < len(r.Generations); i += max(1, r.Options.NumReturnSequences) {
		total += r.Generations[i].PromptTokens
	}
	if r.encoding != nil {
		for _, count := range r.encoding.promptTokens() {
			total += int(count)
		}
	}
	return total
}

// SetValue makes value the reply, and rewrites what the routes with a fixed
// shape read, so that none of them shows what a handler has removed.
//
// A list with an item for each generation gives their texts, and any other
// value is the text of them all. A string is a text as it is, and so is an
// object's generated_text; all else is written as JSON. A generation whose text
// changes loses its tokens. Embeddings are dropped unless value lists them.
func (r *Result) SetValue(value json.RawMessage) {
	r.Value, r.RunnersUp = value, nil
	items := splitValue(value, len(r.Generations))
	var text string
	for i := range r.Generations {
		if items != nil {
			text = textOf(items[i], resultKey(r.task))
		} else if i == 0 {
			text = textOf(value, resultKey(r.task))
		}
		if text != r.Generations[i].Text {
			r.Generations[i].Text, r.Generations[i].Tokens = text, nil
		}
	}
	var vectors [][]float32
	if len(r.Embeddings) == 0 || json.Unmarshal(value, &vectors) != nil || len(vectors) != len(r.Embeddings) {
		r.Embeddings = nil
	}
	for i := range r.Embeddings {
		r.Embeddings[i].Vector = vectors[i]
	}
}

// splitValue also takes a list for each input, as Outputs nests several
// sequences. It returns nil unless there are count items.
func splitValue(value json.RawMessage, count int) []json.RawMessage {
	var items []json.RawMessage
	if json.Unmarshal(value, &items) == nil && len(items) == count {
		return items
	}
	var groups [][]json.RawMessage
	if json.Unmarshal(value, &groups) == nil && len(slices.Concat(groups...)) == count {
		return slices.Concat(groups...)
	}
	return nil
}

func textOf(item json.RawMessage, key string) string {
	parsed, _ := v2.ParseJSON(item)
	if object, ok := parsed.(map[string]any); ok {
		parsed = object[key]
	}
	if text, ok := parsed.(string); ok {
		return text
	}
	return string(item)
}
