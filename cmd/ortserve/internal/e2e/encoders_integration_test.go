//go:build integration || long

package e2e

import (
	"encoding/json"
	"maps"
	"math"
	"path"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

// encoderCase is written by runtimes/huggingface/testdata/encoders/make_real.py.
type encoderCase struct {
	Task       string
	Inputs     map[string][]any
	Parameters map[string]any
	Output     []any
}

func readEncoderCases(t *testing.T, model string) (cases []encoderCase) {
	readJSON(t, moduleRoot+"runtimes/huggingface/testdata/encoders/real/"+path.Base(model)+".json", &cases)
	return cases
}

// request carries its parameters as JSON text, since gRPC has no lists.
func (c encoderCase) request() *v2.InferRequest {
	extra, _ := json.Marshal(c.Parameters)
	req := &v2.InferRequest{ModelName: "model", Parameters: v2.Parameters{"extra": string(extra)}, Outputs: []v2.RequestedOutput{{Name: "output"}}}
	for _, name := range slices.Sorted(maps.Keys(c.Inputs)) {
		var elements []string
		contentType := "str"
		for _, item := range c.Inputs[name] {
			text, isText := item.(string)
			if !isText {
				object, _ := json.Marshal(item)
				text, contentType = string(object), "hg_jsonlist"
			}
			elements = append(elements, text)
		}
		input := v2.NewBytesTensor(name, []int64{int64(len(elements))}, elements)
		input.Parameters = v2.Parameters{"content_type": contentType}
		req.Inputs = append(req.Inputs, input)
	}
	return req
}

// check may run on any goroutine. It returns the largest difference in a number.
func (c encoderCase) check(t *testing.T, reply *v2.InferResponse, err error) (worst float64) {
	if !assert.NoError(t, err, "%s %v", c.Task, c.Parameters) {
		return 0
	}
	elements, err := reply.Outputs[0].Strings()
	assert.NoError(t, err)
	output := make([]any, len(elements))
	for i, element := range elements {
		assert.NoError(t, json.Unmarshal([]byte(element), &output[i]))
	}
	assert.NotContains(t, reply.Parameters, "ignored_parameters")
	assert.Empty(t, cmp.Diff(c.Output, output, cmpopts.EquateApprox(0, 1e-4)), "%s %v", c.Task, c.Parameters)
	cmp.Equal(c.Output, output, cmp.Comparer(func(a, b float64) bool { worst = max(worst, math.Abs(a-b)); return true }))
	return worst
}

// withLoneTexts adds a case for each text of a batch of embeddings.
func withLoneTexts(cases []encoderCase) []encoderCase {
	for _, c := range cases {
		if c.Task != "sentence-embeddings" {
			continue
		}
		for i, text := range c.Inputs["text_inputs"] {
			cases = append(cases, encoderCase{c.Task, map[string][]any{"text_inputs": {text}}, c.Parameters, c.Output[i : i+1]})
		}
	}
	return cases
}

// checkEncoder sends each case alone over REST, and then all at once over gRPC.
// The first case's task must be inferred, unless flags name it.
func checkEncoder(t *testing.T, model string, cases []encoderCase, flags ...string) {
	byTask := map[string][]encoderCase{}
	for _, c := range withLoneTexts(cases) {
		byTask[c.Task] = append(byTask[c.Task], c)
	}
	for task, own := range byTask {
		t.Run(task, func(t *testing.T) {
			args := append([]string{"model=" + model}, flags...)
			if task != cases[0].Task {
				args = append(args, "--task="+task)
			}
			server := servertest.Start(t, args...)
			worst := 0.0
			for _, c := range own {
				reply, err := server.REST.Infer(t.Context(), c.request())
				worst = max(worst, c.check(t, reply, err))
			}
			var group errgroup.Group
			for _, c := range own {
				group.Go(func() error {
					reply, err := server.GRPC.Infer(t.Context(), c.request())
					c.check(t, reply, err)
					return nil
				})
			}
			require.NoError(t, group.Wait())
			t.Logf("%d cases; the largest difference is %.1e", len(own), worst)
		})
	}
}

func TestRealEncodersMatchTheReference(t *testing.T) {
	for _, model := range []string{
		"intfloat/e5-small-v2",
		"sentence-transformers/all-MiniLM-L6-v2",
		"cross-encoder/ms-marco-MiniLM-L6-v2",
		"distilbert/distilbert-base-uncased-finetuned-sst-2-english",
		"dslim/bert-base-NER",
		"distilbert/distilbert-base-cased-distilled-squad",
		"google-bert/bert-base-uncased",
		"FacebookAI/roberta-base",
	} {
		t.Run(path.Base(model), func(t *testing.T) { checkEncoder(t, model, readEncoderCases(t, model)) })
	}
}

// With no files of sentence-transformers, a chat model's vector is its last token's, after its chat template.
func TestRealEncoderMadeOfADecoder(t *testing.T) {
	const model = "HuggingFaceTB/SmolLM2-135M-Instruct"
	checkEncoder(t, model, readEncoderCases(t, model), "--task=sentence-embeddings")
}

// The export has no sentence-transformers files, so each request says what those would.
func TestRealEncoderExport(t *testing.T) {
	cases := readEncoderCases(t, "all-MiniLM-L6-v2")
	slices.Reverse(cases)
	require.Equal(t, "feature-extraction", cases[0].Task)
	for _, c := range cases {
		if c.Task != "feature-extraction" {
			c.Parameters["normalize"], c.Parameters["truncate"] = true, 256
		}
	}
	checkEncoder(t, "Xenova/all-MiniLM-L6-v2", cases)
}
