package huggingface

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
)

// exportOf is written by testdata/make_exports.py.
func exportOf(name string) folder { return folder(filepath.Join("testdata", "exports", name)) }

func (f folder) exportSearches(t *testing.T) (searches []search) {
	f.readJSON(t, "expected.json", &searches)
	return searches
}

func TestExportsGenerateWhatTransformersDoes(t *testing.T) {
	paths, err := filepath.Glob(string(exportOf("*")))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			host := orttest.Host(t)
			free := host.Memory.Free()
			g, searches := loadOn(t, host, runtimes.Spec{Files: folder(path)}), folder(path).exportSearches(t)
			for _, want := range searches {
				want.check(t, g)
			}
			together := func() {
				var callers sync.WaitGroup
				for _, want := range searches {
					callers.Go(func() { want.check(t, g) })
				}
				callers.Wait()
			}
			together()
			require.NoError(t, g.Close())
			require.Equal(t, free, host.Memory.Free())

			// Room for the widest search of the longest text, so that others wait or start over.
			g = loadOn(t, host, runtimes.Spec{Files: folder(path)})
			require.NoError(t, host.Memory.Reserve(t.Context(), host.Memory.Free()))
			host.Memory.Release(3 * 384 * g.Limits.TokenBytes)
			together()
		})
	}
}

func TestAnExportsCacheIsCharged(t *testing.T) {
	// Two layers of keys and values, each 16 floats wide, in an old and a new copy.
	assert.GreaterOrEqual(t, load(t, exportOf("gpt-neox")).Limits.TokenBytes, int64(2*2*16*4*2))

	host := orttest.Host(t)
	host.Memory = runtimes.NewBudget(1000)
	_, err := New(host, Options{}).Load(t.Context(), runtimes.Spec{Files: exportOf("gpt-neox")})
	require.ErrorContains(t, err, "model.onnx needs")
	assert.Equal(t, v2.Overloaded, v2.KindOf(err))
	assert.EqualValues(t, 1000, host.Memory.Free())
}

// with is a copy of the folder that has another's files of this pattern too.
func (f folder) with(t *testing.T, other folder, pattern string) folder {
	joined := f.edited(t, nil)
	paths, err := filepath.Glob(other.path(pattern))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(joined.path(filepath.Base(path)), data, 0o644))
	}
	return joined
}

func TestWeightsWinOverAnExportUnlessASettingAsks(t *testing.T) {
	// The two models differ, so their tokens tell which one ran.
	files, fromExport := tiny("gpt2").with(t, exportOf("gpt2-split"), "*.onnx"), exportOf("gpt2-split").exportSearches(t)[0]
	fromWeights := files.expected(t)[0]
	assert.Equal(t, fromWeights.Tokens, tokenIDs(load(t, files).one(t, nil, fromWeights.Prompt)))
	for _, spec := range []runtimes.Spec{
		{Extra: v2.Parameters{"optimum_model": "True"}},
		{Extra: v2.Parameters{"file": "decoder_with_past_model.onnx"}},
		{File: "decoder_model.onnx"},
	} {
		spec.Files = files
		fromExport.check(t, loadOn(t, orttest.Host(t), spec))
	}
	withoutExport := loadOn(t, orttest.Host(t), runtimes.Spec{Files: tiny("gpt2"), Extra: v2.Parameters{"optimum_model": true}})
	assert.Equal(t, fromWeights.Tokens, tokenIDs(withoutExport.one(t, nil, fromWeights.Prompt)))
}

func TestAnExportIsPreparedWholeAndOutlivesItsFiles(t *testing.T) {
	for _, name := range []string{"llama-external", "pegasus-split"} {
		host, output := orttest.Host(t), folder(t.TempDir())
		require.NoError(t, New(host, Options{}).(runtimes.Preparer).Prepare(t.Context(), runtimes.Spec{Files: exportOf(name)}, string(output)))
		g := loadOn(t, host, runtimes.Spec{Files: output})
		names, err := output.List(t.Context())
		require.NoError(t, err)
		for _, file := range names {
			require.NoError(t, os.Truncate(output.path(file), 0))
		}
		exportOf(name).exportSearches(t)[0].check(t, g)
	}
}

func (f folder) editGraph(name string, edit func(*onnxpb.Graph)) error {
	var model onnxpb.Model
	data, err := os.ReadFile(f.path(name))
	if err = errors.Join(err, proto.Unmarshal(data, &model)); err != nil {
		return err
	}
	edit(model.Graph)
	data, err = proto.Marshal(&model)
	return errors.Join(err, os.WriteFile(f.path(name), data, 0o644))
}

func TestAnExportMayGiveHalfPrecisionLogits(t *testing.T) {
	files := exportOf("gpt-neox").edited(t, nil)
	require.NoError(t, files.editGraph("model.onnx", func(g *onnxpb.Graph) {
		last := g.Node[slices.IndexFunc(g.Node, func(n *onnxpb.Node) bool { return slices.Contains(n.Output, "logits") })]
		last.Output[0] = "wide"
		to := &onnxpb.Attribute{Name: new("to"), Type: onnxpb.Attribute_INT.Enum(), I: new(int64(onnxpb.DataType_FLOAT16))}
		g.Node = append(g.Node, &onnxpb.Node{OpType: new("Cast"), Input: []string{"wide"}, Output: []string{"logits"}, Attribute: []*onnxpb.Attribute{to}})
		g.Output[0].Type.GetTensorType().ElemType = new(int32(onnxpb.DataType_FLOAT16))
	}))
	files.exportSearches(t)[0].check(t, load(t, files))
}

func TestAnExportScoresAPromptAsItScoredTheSameTokensOneByOne(t *testing.T) {
	for _, name := range []string{"gpt-neox", "bloom-merged", "gpt2-split", "gpt2-uncached"} {
		g, long := load(t, exportOf(name)), exportOf(name).exportSearches(t)[9]
		generated := g.one(t, long.Parameters, long.Prompt)
		prompt, err := g.Tokenizer.IDs(long.Prompt, true)
		require.NoError(t, err)
		prompt = append(prompt, tokenIDs(generated)...)
		job, err := g.Engine.Submit(t.Context(), []engine.Request{{Prompt: prompt, ScorePrompt: true, Sampling: sample.Options{MaxNewTokens: 1}}})
		require.NoError(t, err)
		event, err := job.Next()
		job.Close()
		require.NoError(t, err)
		require.Len(t, event.PromptLogprobs, len(prompt)-1)
		for i, token := range generated.Tokens {
			assert.InDelta(t, token.Logprob, event.PromptLogprobs[generated.PromptTokens-1+i], 1e-4, name)
		}
	}
}

func TestAnExportThatCannotRunSaysWhy(t *testing.T) {
	editGraph := func(name string, edit func(*onnxpb.Graph)) func(folder) error {
		return func(f folder) error { return f.editGraph(name, edit) }
	}
	for _, c := range []struct {
		want, export string
		damage       func(folder) error
	}{
		{`lacks "encoder_model.onnx"`, "pegasus-split", func(f folder) error { return os.Remove(f.path("encoder_model.onnx")) }},
		{"such as model_q4.onnx, name it in parameters.extra.file", "gpt-neox", func(f folder) error {
			return os.Rename(f.path("model.onnx"), f.path("model_q4.onnx"))
		}},
		{"model.onnx_data is cut off", "llama-external", func(f folder) error { return os.Truncate(f.path("onnx/model.onnx_data"), 100) }},
		{"not among the model's files", "llama-external", editGraph("onnx/model.onnx", func(g *onnxpb.Graph) {
			g.Initializer[0].ExternalData[0].Value = new("../../model.onnx_data")
		})},
		{`input "pixel_values"`, "gpt-neox", editGraph("model.onnx", func(g *onnxpb.Graph) { g.Input[0].Name = new("pixel_values") })},
		{`no output "present.0.key"`, "gpt-neox", editGraph("model.onnx", func(g *onnxpb.Graph) { g.Output = g.Output[:1] })},
		{`no output "logits"`, "gpt-neox", editGraph("model.onnx", func(g *onnxpb.Graph) { g.Output = g.Output[1:] })},
	} {
		t.Run(c.want, func(t *testing.T) {
			files := exportOf(c.export).edited(t, nil)
			require.NoError(t, c.damage(files))
			requireRefusal(t, files, c.want)
		})
	}
}

func TestAnExportThatItsExporterMisreadIsRefused(t *testing.T) {
	rope := map[string]any{"rope_theta": 10000, "rope_parameters": map[string]any{"rope_type": "default", "rope_theta": 1000000}}
	for _, files := range []folder{exportOf("llama-external"), tinyEncoder("export-electra-states")} {
		requireRefusal(t, files.edited(t, rope), "config.json: rope_parameters: the export was made with transformers 4")
	}
	requireRefusal(t, exportOf("t5-merged").edited(t, map[string]any{"scale_decoder_outputs": false}), "scale_decoder_outputs")
}
