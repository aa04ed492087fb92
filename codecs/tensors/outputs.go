package tensors

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/convention"
	"github.com/ortserve/ortserve/codecs/internal/quote"
	v2 "github.com/ortserve/ortserve/v2"
)

// output is one tensor that a reply to text generation can hold.
type output struct {
	name        string
	datatype    v2.Datatype
	contentType string
	// onRequest keeps it out of a reply that does not ask for it.
	onRequest bool
	// encode fills in the tensor's shape and data.
	encode func(b batch) (v2.Tensor, error)
}

const detailsOutput = "details"

var outputTable = []output{
	{name: "output", datatype: v2.Bytes, contentType: convention.JSONList, encode: encodePipelineOutput},
	{name: "generated_text", datatype: v2.Bytes, contentType: convention.String, encode: encodeTexts},
	{name: "finish_reason", datatype: v2.Bytes, contentType: convention.String, encode: encodeFinishReasons},
	{name: "prompt_tokens", datatype: v2.Int64, contentType: convention.Array, encode: encodePromptTokens},
	{name: "generated_tokens", datatype: v2.Int64, contentType: convention.Array, encode: encodeGeneratedTokens},
	{name: "text_output", datatype: v2.Bytes, contentType: convention.String, onRequest: true, encode: encodeTexts},
	{name: detailsOutput, datatype: v2.Bytes, contentType: convention.JSONList, onRequest: true, encode: encodeDetails},
}

func (o output) metadata() v2.TensorMetadata {
	shape := []int64{-1}
	if o.name == "output" {
		shape = []int64{-1, 1}
	}
	return v2.TensorMetadata{Name: o.name, Datatype: o.datatype, Shape: shape, Parameters: v2.Parameters{"content_type": o.contentType}}
}

func usualOutputs() []output {
	return slices.DeleteFunc(slices.Clone(outputTable), func(o output) bool { return o.onRequest })
}

func indexOfOutput(outputs []output, name string) int {
	return slices.IndexFunc(outputs, func(o output) bool { return o.name == name })
}

func hasOutput(outputs []output, name string) bool { return indexOfOutput(outputs, name) >= 0 }

// selectOutputs keeps the request's order. Details come last unless it names them.
func selectOutputs(requested []v2.RequestedOutput, details bool) ([]output, error) {
	var selected []output
	if len(requested) == 0 {
		selected = usualOutputs()
	}
	if details {
		requested = append(slices.Clip(requested), v2.RequestedOutput{Name: detailsOutput})
	}
	for _, r := range requested {
		i := indexOfOutput(outputTable, r.Name)
		if i < 0 {
			names := convertAll(outputTable, func(o output) string { return o.name })
			return nil, v2.Errorf(v2.Invalid, "unknown output %s: this model has %s", quote.Value(r.Name), strings.Join(names, ", "))
		}
		if !hasOutput(selected, r.Name) {
			selected = append(selected, outputTable[i])
		}
	}
	return selected, nil
}

// batch is the content of one reply, or of one part of a stream.
type batch struct {
	// key names the text in an element of "output".
	key       string
	sequences []codecs.Generation
	// perText is how many sequences share an element of "output", as a list.
	// With 0, each is an element of its own.
	perText  int
	streamed bool
}

func (b batch) shape() []int64 { return []int64{int64(len(b.sequences))} }

// encodePipelineOutput writes what MLServer's runtime makes of the pipeline's result.
func encodePipelineOutput(b batch) (v2.Tensor, error) {
	results := convertAll(b.sequences, func(g codecs.Generation) map[string]string { return map[string]string{b.key: g.Text} })
	if b.perText > 0 {
		return jsonList(slices.Collect(slices.Chunk(results, b.perText)))
	}
	return jsonList(results)
}

func encodeTexts(b batch) (v2.Tensor, error) {
	return v2.NewBytesTensor("", b.shape(), convertAll(b.sequences, func(g codecs.Generation) string { return g.Text })), nil
}

func encodeFinishReasons(b batch) (v2.Tensor, error) {
	return v2.NewBytesTensor("", b.shape(), convertAll(b.sequences, func(g codecs.Generation) string { return string(g.FinishReason) })), nil
}

func encodePromptTokens(b batch) (v2.Tensor, error) {
	return v2.NewTensor("", b.shape(), convertAll(b.sequences, func(g codecs.Generation) int64 { return int64(g.PromptTokens) })), nil
}

func encodeGeneratedTokens(b batch) (v2.Tensor, error) {
	return v2.NewTensor("", b.shape(), convertAll(b.sequences, func(g codecs.Generation) int64 { return int64(g.GeneratedTokens) })), nil
}

// details is the generate extension's Details or, with Token, its StreamDetails.
type details struct {
	FinishReason codecs.FinishReason `json:"finish_reason,omitempty"`
	Logprobs     []codecs.Token      `json:"logprobs,omitzero"`
	Token        *codecs.Token       `json:"token,omitempty"`
	// Prefill and TopTokens are TGI's additions. TopTokens has a list for each token.
	Prefill   []promptToken    `json:"prefill,omitempty"`
	TopTokens [][]codecs.Token `json:"top_tokens,omitempty"`
}

// promptToken has null where there is no log-probability.
type promptToken struct {
	codecs.Token
	Logprob *float32 `json:"logprob"`
}

func newPromptToken(t codecs.Token) promptToken {
	if math.IsNaN(float64(t.Logprob)) {
		return promptToken{Token: t}
	}
	return promptToken{t, new(finite(t).Logprob)}
}

// finite is for JSON, which has no infinity.
func finite(t codecs.Token) codecs.Token {
	t.Logprob = max(t.Logprob, -math.MaxFloat32)
	return t
}

func encodeDetails(b batch) (v2.Tensor, error) {
	elements := make([][]byte, len(b.sequences))
	for i, g := range b.sequences {
		d := details{FinishReason: g.FinishReason}
		if d.FinishReason == codecs.FinishTime { // The extension's list of reasons is closed.
			d.FinishReason = codecs.FinishLength
		}
		tokens := convertAll(g.Tokens, finite)
		d.Prefill = convertAll(g.Prompt, newPromptToken)
		if slices.ContainsFunc(tokens, func(t codecs.Token) bool { return len(t.Top) > 0 }) {
			d.TopTokens = convertAll(tokens, func(t codecs.Token) []codecs.Token { return convertAll(t.Top, finite) })
		}
		if b.streamed {
			d.Token = &tokens[0]
		} else {
			d.Logprobs = tokens
		}
		var err error
		if elements[i], err = json.Marshal(d); err != nil {
			return v2.Tensor{}, fmt.Errorf("encoding details: %w", err)
		}
	}
	return v2.NewBytesTensor("", b.shape(), elements), nil
}
