package runtimes_test

import (
	"context"
	"fmt"
	"log"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

// shoutRuntime serves any model folder that holds a file named shout.
type shoutRuntime struct{ host runtimes.Host }

func (shoutRuntime) Name() string { return "shout" }

func (shoutRuntime) Recognizes(files []string) bool { return slices.Contains(files, "shout") }

func (shoutRuntime) Settings() []string { return []string{"suffix"} }

const modelBytes = 1 << 10

func (r shoutRuntime) Load(ctx context.Context, spec runtimes.Spec) (runtimes.Model, error) {
	// A real runtime sizes its weights with spec.Files.Stat, and reads them after spec.Files.Fetch.
	if err := r.host.Memory.Reserve(ctx, modelBytes); err != nil {
		return nil, err
	}
	suffix, _ := spec.Extra["suffix"].(string)
	return &shoutModel{suffix: suffix, memory: r.host.Memory}, nil
}

type shoutModel struct {
	suffix string
	memory *runtimes.Budget
}

func (*shoutModel) Info() runtimes.Info {
	texts := []v2.TensorMetadata{{Name: "text", Datatype: v2.Bytes, Shape: []int64{-1}}}
	return runtimes.Info{Platform: "shout", Device: "cpu", Inputs: texts, Outputs: texts}
}

func (m *shoutModel) Infer(_ context.Context, req *v2.InferRequest) (*v2.InferResponse, error) {
	if len(req.Inputs) != 1 {
		// The kind decides the status on every transport.
		return nil, v2.Errorf(v2.Invalid, "the model takes one input, not %d", len(req.Inputs))
	}
	texts, err := req.Inputs[0].Strings()
	if err != nil {
		return nil, err
	}
	for i, text := range texts {
		texts[i] = strings.ToUpper(text) + m.suffix
	}
	return &v2.InferResponse{Outputs: []v2.Tensor{v2.NewBytesTensor("text", []int64{int64(len(texts))}, texts)}}, nil
}

func (m *shoutModel) Close() error {
	m.memory.Release(modelBytes)
	return nil
}

// A runtime is served once it is among models.Options.Runtimes. The repository
// then makes the calls that this example makes by hand.
func ExampleRuntime() {
	ctx := context.Background()
	var runtime runtimes.Runtime = shoutRuntime{runtimes.Host{}.WithDefaults()}
	model, err := runtime.Load(ctx, runtimes.Spec{Name: "loud", Extra: v2.Parameters{"suffix": "!"}})
	if err != nil {
		log.Panic(err)
	}
	defer model.Close()

	input := v2.NewBytesTensor("text", []int64{2}, []string{"hello", "world"})
	reply, err := model.Infer(ctx, &v2.InferRequest{Inputs: []v2.Tensor{input}})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(reply.Outputs[0].Strings())
	// Output: [HELLO! WORLD!] <nil>
}
