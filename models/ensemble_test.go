package models

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

type stepHook = func(ctx context.Context, req *v2.InferRequest) error

// stepRuntime's models answer FILE(INPUT,...) in each output that is asked for.
type stepRuntime struct {
	*fakeRuntime
	onCall *atomic.Pointer[stepHook]
}

func (r stepRuntime) Load(ctx context.Context, spec runtimes.Spec) (runtimes.Model, error) {
	model, err := r.fakeRuntime.Load(ctx, spec)
	if err != nil {
		return nil, err
	}
	return stepModel{model.(*fakeModel), r.onCall}, nil
}

type stepModel struct {
	*fakeModel
	onCall *atomic.Pointer[stepHook]
}

func (m stepModel) Infer(ctx context.Context, req *v2.InferRequest) (*v2.InferResponse, error) {
	defer m.enter()()
	if hook := m.onCall.Load(); hook != nil {
		if err := (*hook)(ctx, req); err != nil {
			return nil, err
		}
	}
	var inputs []string
	for _, input := range req.Inputs {
		texts, _ := input.Strings()
		inputs = append(inputs, texts...)
	}
	// Each model reads the parameter that is named as it is.
	ignored := slices.DeleteFunc(slices.Sorted(maps.Keys(req.Parameters)), func(name string) bool { return name == m.spec.Name })
	reply := &v2.InferResponse{Parameters: v2.Parameters{"ignored_parameters": strings.Join(ignored, ",")}}
	for _, output := range req.Outputs {
		reply.Outputs = append(reply.Outputs, v2.NewBytesTensor(output.Name, []int64{1}, []string{m.answer + "(" + strings.Join(inputs, ",") + ")"}))
	}
	return reply, nil
}

type ensembleHarness struct {
	*harness
	onCall atomic.Pointer[stepHook]
}

// newEnsembles has the steps a, b and c, from "in" to "out", and join, which takes an optional "other" too.
func newEnsembles(t *testing.T, content files) *ensembleHarness {
	all := files{"join/1/model.onnx": "join", "join/config.pbtxt": texts("input", "in") + texts("output", "out") +
		`input { name: "other" data_type: TYPE_STRING dims: 1 optional: true }`}
	for _, name := range []string{"a", "b", "c"} {
		all[name+"/1/model.onnx"], all[name+"/config.pbtxt"] = name, texts("input", "in")+texts("output", "out")
	}
	maps.Copy(all, content)
	h := &ensembleHarness{harness: newHarness(t, all)}
	h.options.Runtimes = []runtimes.Runtime{stepRuntime{&fakeRuntime{"onnx", "model.onnx", h.harness}, &h.onCall}}
	return h
}

func texts(field string, names ...string) (config string) {
	for _, name := range names {
		config += fmt.Sprintf("%s { name: %q data_type: TYPE_STRING dims: 1 }\n", field, name)
	}
	return config
}

// steps are each "MODEL[/VERSION] FROM[,OTHER] TO".
func steps(each ...string) string {
	config := `platform: "ensemble" ensemble_scheduling {`
	for _, step := range each {
		words := strings.Fields(step)
		name, version, isPinned := strings.Cut(words[0], "/")
		if !isPinned {
			version = "-1"
		}
		config += fmt.Sprintf(`step { model_name: %q model_version: %s output_map { key: "out" value: %q }`, name, version, words[2])
		for i, tensor := range strings.Split(words[1], ",") {
			config += fmt.Sprintf(` input_map { key: %q value: %q }`, []string{"in", "other"}[i], tensor)
		}
		config += "}\n"
	}
	return config + "}\n"
}

// chain is an ensemble from "in" to "out", which can be a step itself.
func chain(each ...string) string {
	return texts("input", "in") + texts("output", "out") + steps(each...)
}

func callTo(model string, outputs ...string) *v2.InferRequest {
	req := &v2.InferRequest{ModelName: model, Inputs: []v2.Tensor{v2.NewBytesTensor("in", []int64{1}, []string{"x"})}}
	for _, output := range outputs {
		req.Outputs = append(req.Outputs, v2.RequestedOutput{Name: output})
	}
	return req
}

func (h *ensembleHarness) result(model string, outputs ...string) string {
	h.t.Helper()
	reply, err := h.Infer(h.t.Context(), callTo(model, outputs...))
	if !assert.NoError(h.t, err) {
		return ""
	}
	return answerIn(reply)
}

func (h *ensembleHarness) during(hook stepHook) { h.onCall.Store(&hook) }

func (h *ensembleHarness) serving() (names []string) {
	for _, m := range h.Models() {
		names = append(names, m.Name)
	}
	return names
}

var diamond = chain("join left,right out", "b first left", "c first right", "a in first")

func TestStepsRunSideBySideOnceTheirInputsAreThere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newEnsembles(t, files{"e/config.pbtxt": diamond})
		require.NoError(t, h.started().StartupError())
		var both sync.WaitGroup
		both.Add(2)
		h.during(func(_ context.Context, req *v2.InferRequest) error {
			if req.ModelName == "b" || req.ModelName == "c" {
				both.Done()
				both.Wait()
			}
			return nil
		})
		assert.Equal(t, "join(b(a(x)),c(a(x)))", h.result("e"))
	})
}

func TestOnlyTheStepsOfRequestedOutputsRun(t *testing.T) {
	h := newEnsembles(t, files{"e/config.pbtxt": texts("input", "in") + texts("output", "first", "left", "right") +
		steps("a in first", "b first left", "c first right")})
	h.started()
	assert.Equal(t, "b(a(x))", h.result("e", "left"))
	assert.Equal(t, "a(x)", h.result("e", "first"))
	all, err := h.ModelStatistics(t.Context(), "", "")
	require.NoError(t, err)
	calls := map[string]uint64{}
	for _, model := range all {
		calls[model.Name] = model.Success.Count
	}
	assert.Equal(t, map[string]uint64{"a": 2, "b": 1, "c": 0, "e": 2, "join": 0}, calls)
}

func TestVersionsNestingAndOptionalInputs(t *testing.T) {
	h := newEnsembles(t, files{
		"a/2/model.onnx": "a2", "a/config.pbtxt": texts("input", "in") + texts("output", "out") + "version_policy { all {} }",
		"inner/config.pbtxt": chain("a/1 in old", "a old out"), "inner/3/.keep": "",
		"e/config.pbtxt": chain("inner/3 in nested", "join nested,extra out") + `input { name: "extra" data_type: TYPE_STRING dims: 1 optional: true }`,
	})
	require.NoError(t, h.started().StartupError())
	assert.Equal(t, "join(a2(a(x)))", h.result("e"))

	req := callTo("e")
	req.Fields, req.Parameters = v2.Parameters{"extra": "y"}, v2.Parameters{"a": 1, "join": 1, "nobody": 1}
	reply, err := h.Infer(t.Context(), req)
	require.NoError(t, err)
	assert.Equal(t, "join(a2(a(x)),y)", answerIn(reply))
	assert.Equal(t, "1", reply.ModelVersion)
	assert.Equal(t, v2.Parameters{"ignored_parameters": "nobody"}, reply.Parameters)

	for version, want := range []string{"join(a2(a(x)))", "join(a(a(x)))"} {
		require.NoError(t, h.unloadNow(fmt.Sprint("a@", version+1)))
		require.NoError(t, h.load("e"))
		assert.Equal(t, want, h.result("e"), "only a pinned version is needed back")
	}
}

func TestAFaultyEnsembleFailsItsLoadByName(t *testing.T) {
	const numbers = `input { name: "in" data_type: TYPE_FP32 dims: 1 }`
	for want, content := range map[string]files{
		`cycle: step 1 (model "join") needs step 2 (model "b") needs step 1`: {"e/config.pbtxt": chain("join in,back out", "b out back")},
		"cycle: e calls e":                                             {"e/config.pbtxt": chain("e in out")},
		"cycle: e calls f calls e":                                     {"e/config.pbtxt": chain("f in out"), "f/config.pbtxt": chain("e in out")},
		`step 2 (model "z"): model "z" not found`:                      {"e/config.pbtxt": chain("a in t", "z t out")},
		`model "a" version "7" not found; its versions are 1`:          {"e/config.pbtxt": chain("a/7 in out")},
		`step 1 (model "a"): model "a" version "1" failed to load`:     {"e/config.pbtxt": chain("a in out"), "a/1/model.onnx": "corrupt"},
		`tensor "spare", from step 2 (model "b"), is unused`:           {"e/config.pbtxt": chain("a in out", "b in spare")},
		`tensor "spare", from the ensemble's inputs, is unused`:        {"e/config.pbtxt": chain("a in out") + texts("input", "spare")},
		`reads tensor "tokenz", which is neither`:                      {"e/config.pbtxt": chain("a in tokens", "b tokenz out")},
		`no step gives the ensemble's output "out"`:                    {"e/config.pbtxt": chain("a in other")},
		`"out" comes from both step 1 (model "a") and step 2`:          {"e/config.pbtxt": chain("a in out", "b in out")},
		`input_map has the key "other", but the model's inputs are in`: {"e/config.pbtxt": chain("a in,in out")},
		`output_map has the key "out", but the model's outputs are y`:  {"e/config.pbtxt": chain("a in out"), "a/config.pbtxt": texts("input", "in") + texts("output", "y")},
		`its input "mask" gets no tensor`:                              {"e/config.pbtxt": chain("a in out"), "a/config.pbtxt": texts("input", "in", "mask") + texts("output", "out")},
		`step 2 (model "b"): its input "in" takes FP32 [1], but tensor "t", from step 1 (model "a"), is BYTES [1]`: {
			"e/config.pbtxt": chain("a in t", "b t out"), "b/config.pbtxt": numbers + texts("output", "out")},
		`output "out" is BYTES [1], but the tensor from step 1 (model "a") is BYTES [2 3]`: {
			"e/config.pbtxt": chain("a in out"), "a/config.pbtxt": texts("input", "in") + `output { name: "out" data_type: TYPE_STRING dims: [2, 3] }`},
		"max_batch_size is 4, below the ensemble's 8": {
			"e/config.pbtxt": chain("a in out") + "max_batch_size: 8", "a/config.pbtxt": texts("input", "in") + texts("output", "out") + "max_batch_size: 4"},
		"needs ensemble_scheduling with at least one step":      {"e/config.pbtxt": chain()},
		"needs its tensors listed under input":                  {"e/config.pbtxt": texts("output", "out") + steps("a in out")},
		"did you mean input_map?":                               {"e/config.pbtxt": strings.Replace(chain("a in out"), "input_map", "inputs_map", 1)},
		`input_map[1].key is "in", but must be there only once`: {"e/config.pbtxt": strings.Replace(chain("a in,in out"), "other", "in", 1)},
		"has a handler, which an ensemble cannot have":          {"e/config.pbtxt": chain("a in out"), "e/handler.star": ""},
	} {
		h := newEnsembles(t, content).started()
		assert.ErrorContains(t, h.StartupError(), want)
		requireKind(t, v2.Invalid, h.load("e"), want)
	}
}

func TestAStepsErrorKeepsItsKindAndEndsTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newEnsembles(t, files{"inner/config.pbtxt": diamond, "e/config.pbtxt": chain("inner in out")})
		h.started()
		h.during(func(ctx context.Context, req *v2.InferRequest) error {
			switch {
			case req.ModelName == "a":
				return nil
			case req.ModelName == "c" && req.ID == "full":
				return v2.Errorf(v2.Overloaded, "the queue is full")
			case req.ModelName == "c" && req.ID == "panic":
				panic("secret state")
			}
			<-ctx.Done()
			return ctx.Err()
		})
		call := func(ctx context.Context, id string) error {
			req := callTo("e")
			req.ID = id
			_, err := h.Infer(ctx, req)
			return err
		}
		requireKind(t, v2.Overloaded, call(t.Context(), "full"), `step 1 (model "inner"): step 3 (model "c"): the queue is full`)
		requireKind(t, v2.Internal, call(t.Context(), "panic"), `step 3 (model "c")`)

		ctx, leave := context.WithCancel(t.Context())
		left := make(chan error)
		go func() { left <- call(ctx, "") }()
		synctest.Wait()
		leave()
		requireKind(t, v2.Canceled, <-left)
	})
}

func TestAnEnsembleIsReadyWhileItsStepsFit(t *testing.T) {
	h := newEnsembles(t, files{"inner/config.pbtxt": chain("a in t", "b t out"), "e/config.pbtxt": chain("inner in out")})
	h.started()
	requireUnready := func(cause string) {
		t.Helper()
		ready, err := h.ModelReady(t.Context(), "e", "")
		require.NoError(t, err)
		assert.False(t, ready)
		_, err = h.Infer(t.Context(), callTo("e"))
		requireKind(t, v2.NotReady, err, `step 2 (model "b")`, cause)
		assert.Equal(t, v2.StateUnavailable, h.index()[3].State)
		assert.True(t, h.ready(), "the other models still serve")
	}
	h.write(files{"b/config.pbtxt": texts("input", "renamed") + texts("output", "out")})
	require.NoError(t, h.load("b"))
	requireUnready("the model's inputs are renamed")
	assert.Regexp(t, "ERROR.*an ensemble is not ready.*model=inner", h.logged())

	h.write(files{"b/config.pbtxt": texts("input", "in") + texts("output", "out"), "b/2/model.onnx": "b2"})
	require.NoError(t, h.load("b"))
	assert.Equal(t, "b2(a(x))", h.result("e"))

	require.NoError(t, h.unloadNow("b"))
	requireUnready("not loaded")
	require.NoError(t, h.load("e"))
	assert.Equal(t, "b2(a(x))", h.result("e"))
}

func TestACallOutlivesItsStepsSwapUnloadAndShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newEnsembles(t, files{"inner/config.pbtxt": chain("b in t", "c t out"), "e/config.pbtxt": chain("a in t", "inner t out")})
		h.started()
		proceed := make(chan struct{})
		h.during(func(context.Context, *v2.InferRequest) error {
			<-proceed
			return nil
		})
		var all sync.WaitGroup
		all.Go(func() { assert.Equal(t, "c(b(a(x)))", h.result("e")) })
		synctest.Wait()
		h.write(files{"b/2/model.onnx": "b2"})
		require.NoError(t, h.load("b"))
		for _, name := range []string{"c", "inner", "e"} {
			all.Go(func() { assert.NoError(t, h.unloadNow(name)) })
		}
		synctest.Wait()
		all.Go(func() { assert.NoError(t, h.Close(t.Context())) })
		synctest.Wait()
		assert.EqualValues(t, 3, h.open.Load(), "the call holds a, the earlier b, and c")
		close(proceed)
		all.Wait()
	})
}

func TestEnsemblesWaitForTheirStepsWithoutASlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		content := files{}
		for i := range 2 * parallelLoads {
			content[fmt.Sprint(i, "e/config.pbtxt")] = chain("a in t", "b t out")
		}
		h := newEnsembles(t, content)
		_, proceed := h.gate("a")
		h.run()
		synctest.Wait()
		assert.Equal(t, []string{"b", "c", "join"}, h.serving())
		require.NoError(t, h.unloadNow("0e"))
		close(proceed)
		<-h.Started()
		assert.Equal(t, "b(a(x))", h.result("3e"))
		assert.EqualValues(t, 4, h.loads.Load())
	})
}

func TestAnEnsembleLoadsAndUnloadsItsSteps(t *testing.T) {
	h := newEnsembles(t, files{
		"inner/config.pbtxt": diamond, "e/config.pbtxt": chain("a in t", "inner t out"), "other/config.pbtxt": chain("c in out"),
	})
	h.options.SkipStartupLoad = true
	h.started()
	withSteps := v2.Parameters{"unload_dependents": true}
	for _, name := range []string{"b", "e", "other"} {
		require.NoError(t, h.load(name))
	}
	assert.Equal(t, []string{"a", "b", "c", "e", "inner", "join", "other"}, h.serving())

	h.write(files{"c/2/model.onnx": "c2"})
	require.NoError(t, h.load("e"))
	assert.Equal(t, "join(b(a(a(x))),c2(a(a(x))))", h.result("e"))
	h.write(files{"c/3/model.onnx": "corrupt"})
	requireKind(t, v2.Invalid, h.load("other"), `step 1 (model "c")`, "the earlier copy is still serving")
	assert.Equal(t, "c2(x)", h.result("other"))

	require.NoError(t, h.UnloadModel(t.Context(), "e", withSteps))
	assert.Equal(t, []string{"b", "c", "other"}, h.serving(), "b was asked for, and other calls c")
	require.NoError(t, h.unloadNow("other"))
	assert.Equal(t, []string{"b", "c"}, h.serving())
	requireKind(t, v2.Invalid, h.UnloadModel(t.Context(), "b", v2.Parameters{"unload_dependents": "yes"}), "true or false")
}

func TestThePollLoadsStepsBeforeTheirEnsemble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newEnsembles(t, files{"e/config.pbtxt": chain("late in out")})
		require.Error(t, h.polled().started().StartupError())
		h.write(files{"late/1/model.onnx": "late", "late/config.pbtxt": texts("input", "in") + texts("output", "out")})
		for range 4 {
			h.pollOnce()
		}
		assert.Equal(t, "late(x)", h.result("e"))
		assert.True(t, h.ready())

		// The ensemble's file settles first, and waits for its step's.
		h.write(files{"e/config.pbtxt": chain("new in out"), "new/1/model.onnx": "ha", "new/config.pbtxt": texts("input", "in") + texts("output", "out")})
		h.pollOnce()
		h.write(files{"new/1/model.onnx": "half"})
		h.pollOnce()
		assert.Equal(t, "late(x)", h.result("e"))
		h.pollOnce()
		assert.Equal(t, "half(x)", h.result("e"))
	})
}

func TestACycleThroughAnEarlierCopyIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newEnsembles(t, files{"e/config.pbtxt": chain("f in out"), "f/config.pbtxt": chain("a in out")})
		h.polled().started()
		h.write(files{"e/config.pbtxt": chain("missing in out"), "f/config.pbtxt": chain("e in out")})
		h.pollOnce()
		h.pollOnce()
		assert.Contains(t, h.logged(), "cycle: f calls e calls f")
		assert.Equal(t, "a(x)", h.result("e"))
	})
}

func TestAPreparedEnsembleServes(t *testing.T) {
	h := newEnsembles(t, files{"e/config.pbtxt": diamond})
	output := t.TempDir()
	require.NoError(t, prepare(t, h.options, output))
	h.options.Sources = []string{output}
	require.NoError(t, h.started().StartupError())
	assert.Equal(t, "join(b(a(x)),c(a(x)))", h.result("e"))
}
