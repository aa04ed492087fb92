package handler

import (
	"context"
	"maps"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/tensors"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/handler/internal/python"
	"github.com/ortserve/ortserve/runtimes/handler/internal/script"
	"github.com/ortserve/ortserve/runtimes/handler/internal/worker"
	v2 "github.com/ortserve/ortserve/v2"
)

// endpointRuntime loads an EndpointHandler, which is the whole model.
type endpointRuntime struct{ loader }

func (endpointRuntime) Name() string { return "python" }

func (endpointRuntime) Recognizes(files []string) bool {
	return slices.Contains(files, runtimes.PythonHandler)
}

func (endpointRuntime) Settings() []string { return []string{runtimes.HandlerSetting} }

func (r endpointRuntime) Load(ctx context.Context, spec runtimes.Spec) (runtimes.Model, error) {
	model, err := r.download(ctx, spec)
	if err != nil {
		return nil, err
	}
	code, err := r.start(ctx, model)
	if err != nil {
		return nil, err
	}
	e := &endpoint{code: code, source: spec.Files.String(), maxConcurrent: r.options.Workers + r.host.MaxQueue}
	e.TextModel = e
	return e, nil
}

func (r endpointRuntime) Prepare(ctx context.Context, spec runtimes.Spec, outputDir string) error {
	model, err := r.download(ctx, spec)
	if err == nil {
		err = r.prepare(ctx)
	}
	if err != nil || outputDir == "" {
		return err
	}
	if r.source.isSeparate {
		// The model's own handler has been replaced, and its requirements with it.
		replaced := []string{runtimes.StarlarkHandler, runtimes.PythonHandler, python.RequirementsFile}
		model.Names = slices.DeleteFunc(model.Names, func(name string) bool { return slices.Contains(replaced, name) })
	}
	if err := copyAll(ctx, spec.Files, model.Names, outputDir); err != nil {
		return err
	}
	return r.source.export(ctx, outputDir)
}

// download gets every file of the model, since nothing says which the class reads.
func (r endpointRuntime) download(ctx context.Context, spec runtimes.Spec) (python.Folder, error) {
	if err := r.checkTrust(); err != nil {
		return python.Folder{}, err
	}
	names, err := spec.Files.List(ctx)
	if err != nil {
		return python.Folder{}, err
	}
	return fetchAll(ctx, spec.Files, names)
}

// endpoint is a loaded EndpointHandler.
type endpoint struct {
	tensors.Model
	code          *worker.Pool
	source        string
	maxConcurrent int
}

func (e *endpoint) Info() runtimes.Info {
	return runtimes.Info{
		Platform: "python", Task: codecs.TaskCustom, Device: "cpu",
		Inputs:  []v2.TensorMetadata{{Name: "inputs", Datatype: v2.Bytes, Shape: []int64{-1}, Parameters: v2.Parameters{"content_type": "str"}}},
		Outputs: tensors.ValueMetadata(), NamedOutputs: tensors.NamedOutputs(codecs.TextInfo{Task: codecs.TaskCustom}, 0), AnyInputs: true,
	}
}

func (e *endpoint) TextInfo() codecs.TextInfo {
	return codecs.TextInfo{Source: e.source, Task: codecs.TaskCustom, HasHandler: true, MaxConcurrent: e.maxConcurrent}
}

func (e *endpoint) Respond(ctx context.Context, req *codecs.Request, _ func(*codecs.Result, codecs.Chunk) error) (*codecs.Result, error) {
	value, err := e.code.Call(ctx, script.Endpoint, bodyOf(req))
	if err != nil {
		return nil, err
	}
	return &codecs.Result{Value: value}, nil
}

// bodyOf puts a body together for the APIs that have none to pass on.
func bodyOf(req *codecs.Request) any {
	if req.Body != nil {
		return req.Body
	}
	body := map[string]any{}
	maps.Copy(body, req.Fields)
	if inputs := valuesOf(codecs.TaskCustom, req.Inputs); req.Lone && len(inputs) == 1 {
		body["inputs"] = inputs[0]
	} else if inputs != nil {
		body["inputs"] = inputs
	}
	if req.Messages != nil {
		body["messages"] = req.Messages
	}
	if len(req.Parameters) > 0 {
		body["parameters"] = req.Parameters
	}
	return body
}

var errOwnTokenizer = v2.Errorf(v2.Invalid, "this model is an EndpointHandler, whose tokenizer only it knows")

func (*endpoint) Tokenize(context.Context, string, bool) ([]codecs.TokenSpan, error) {
	return nil, errOwnTokenizer
}

func (*endpoint) Detokenize(context.Context, []int32) (string, []string, error) {
	return "", nil, errOwnTokenizer
}

func (e *endpoint) Fault() error { return e.code.Fault() }

func (e *endpoint) Close() error { return e.code.Close() }
