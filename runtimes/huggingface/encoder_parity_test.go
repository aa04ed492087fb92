package huggingface

import (
	"context"
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/encode"
	"github.com/ortserve/ortserve/runtimes/internal/encode/encoder"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
)

func tinyEncoder(name string) folder {
	return folder(filepath.Join("testdata", "encoders", "tiny", name))
}

func eachTinyEncoder(t *testing.T, test func(*testing.T, folder)) {
	paths, err := filepath.Glob(string(tinyEncoder("*")))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) { test(t, folder(path)) })
	}
}

func loadEncoder(t *testing.T, spec runtimes.Spec) *encode.Model {
	t.Helper()
	spec.Device = "cpu"
	model, err := New(orttest.Host(t), Options{}).Load(t.Context(), spec)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, model.Close()) })
	return model.(*encode.Model)
}

// encoderCase is written by testdata/encoders/cases.py.
type encoderCase struct {
	Task       string
	Inputs     map[string][]any
	Parameters v2.Parameters
	Output     []any
}

func (f folder) encoderCases(t *testing.T) (cases []encoderCase) {
	f.readJSON(t, "expected.json", &cases)
	return cases
}

// run returns the decoded elements of the output tensor.
func (c encoderCase) run(ctx context.Context, model runtimes.Model) ([]any, error) {
	req := &v2.InferRequest{Parameters: c.Parameters, Outputs: []v2.RequestedOutput{{Name: "output"}}}
	for _, name := range slices.Sorted(maps.Keys(c.Inputs)) {
		var elements [][]byte
		for _, item := range c.Inputs[name] {
			element, _ := json.Marshal(item)
			elements = append(elements, element)
		}
		input := v2.NewBytesTensor(name, []int64{-1}, elements)
		input.Parameters = v2.Parameters{"content_type": "hg_jsonlist"}
		req.Inputs = append(req.Inputs, input)
	}
	reply, err := model.Infer(ctx, req)
	if err != nil {
		return nil, err
	}
	elements, err := reply.Outputs[0].Strings()
	output := make([]any, len(elements))
	for i := 0; i < len(elements) && err == nil; i++ {
		err = json.Unmarshal([]byte(elements[i]), &output[i])
	}
	return output, err
}

func (c encoderCase) check(t *testing.T, model runtimes.Model) {
	output, err := c.run(t.Context(), model)
	if assert.NoError(t, err, "%s %v", c.Task, c.Parameters) {
		assert.Empty(t, cmp.Diff(c.Output, output, cmpopts.EquateApprox(0, 1e-5)), "%s %v", c.Task, c.Parameters)
	}
}

func TestEncodersMatchTheReferenceAloneAndTogether(t *testing.T) {
	eachTinyEncoder(t, func(t *testing.T, files folder) {
		cases := files.encoderCases(t)
		inferred := loadEncoder(t, runtimes.Spec{Files: files})
		require.Equal(t, cases[0].Task, inferred.Info().Task)
		models := map[string]runtimes.Model{cases[0].Task: inferred}
		for _, c := range cases {
			if models[c.Task] == nil {
				models[c.Task] = loadEncoder(t, runtimes.Spec{Files: files, Task: c.Task})
			}
			c.check(t, models[c.Task])
		}
		var group errgroup.Group
		for _, c := range slices.Repeat(cases, 2) {
			group.Go(func() error { c.check(t, models[c.Task]); return nil })
		}
		require.NoError(t, group.Wait())
	})
}

func TestEncodersInHalfPrecision(t *testing.T) {
	eachTinyEncoder(t, func(t *testing.T, files folder) {
		types := newSubject(t, files).Number(2, "type_vocab_size")
		var rows [2][][]float32
		for i, dtype := range []string{"fp32", "fp16"} {
			m := loadEncoder(t, runtimes.Spec{Files: files, DType: dtype})
			var sequences []encoder.Sequence
			for _, text := range []string{"Rain", "The old mill stood by the river Avon.", "She sold flour."} {
				pair, err := m.Tokenizer.EncodePair(text, "Who?", true)
				require.NoError(t, err)
				if !m.Tokenizer.GivesTypeIDs() || types < 2 {
					clear(pair.TypeIDs)
				}
				sequences = append(sequences, encoder.Sequence{IDs: pair.IDs, Types: pair.TypeIDs})
			}
			var err error
			rows[i], err = m.Batcher.Run(t.Context(), sequences)
			require.NoError(t, err)
		}
		assert.Empty(t, cmp.Diff(rows[0], rows[1], cmpopts.EquateApprox(0, 2e-2)))
	})
}
