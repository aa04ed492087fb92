package handler

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/ortserve/ortserve/codecs/arrays"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/handler/internal/python"
	"github.com/ortserve/ortserve/runtimes/handler/internal/script"
	"github.com/ortserve/ortserve/runtimes/handler/internal/worker"
	v2 "github.com/ortserve/ortserve/v2"
)

// TritonBackend returns the runtime of a model.py that was written for Triton's
// Python backend. It is also a [runtimes.Preparer].
func TritonBackend(host runtimes.Host, options Options) runtimes.Runtime {
	return tritonRuntime{host.WithDefaults(), options.WithDefaults()}
}

type tritonRuntime struct {
	host    runtimes.Host
	options Options
}

func (tritonRuntime) Name() string { return runtimes.PythonBackend }

// Recognizes nothing, since only a config.pbtxt says what the class takes and gives.
func (tritonRuntime) Recognizes([]string) bool { return false }

func (tritonRuntime) Settings() []string { return nil }

func (r tritonRuntime) loaderOf(ctx context.Context, spec runtimes.Spec) (l loader, _ error) {
	name := cmp.Or(spec.File, runtimes.PythonModel)
	code, err := readFile(ctx, spec.Files, name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return l, v2.Errorf(v2.Invalid, "%s has no %s, which the python backend needs", spec.Files, name)
	case err != nil:
		return l, err
	case !spec.ExactInputs || !spec.ExactOutputs:
		return l, v2.Errorf(v2.Invalid, `%s needs a config.pbtxt with backend: "python" that lists its tensors`, spec.Files)
	case !r.options.TrustPython:
		return l, v2.Errorf(v2.Invalid, "%s has a %s, which would run with all of the server's rights; pass --trust-python if you trust it", spec.Files, name)
	}
	found := &source{files: spec.Files, name: name, code: code, isEndpoint: true}
	return loader{host: r.host, options: r.options, source: found, logger: r.host.Logger.With("model", spec.Name)}, nil
}

func (r tritonRuntime) Load(ctx context.Context, spec runtimes.Spec) (runtimes.Model, error) {
	l, err := r.loaderOf(ctx, spec)
	if err != nil {
		return nil, err
	}
	path, err := spec.Files.Fetch(ctx, l.source.name)
	if err != nil {
		return nil, err
	}
	versionDir := strings.TrimSuffix(path, filepath.FromSlash(l.source.name))
	if l.triton, err = tritonArguments(spec, filepath.Join(versionDir, "..")); err != nil {
		return nil, err
	}
	code, err := l.start(ctx, python.Folder{})
	if err != nil {
		return nil, err
	}
	device := "cpu"
	if ordinal, isGPU := gpuOf(spec); isGPU {
		device = "cuda:" + strconv.Itoa(ordinal)
	}
	return &tritonModel{
		Pool: code, file: l.source.name, signature: arrays.NewSignature(spec.Inputs, spec.Outputs, spec.Labels, spec.MaxBatchSize),
		info: runtimes.Info{
			Platform: runtimes.PythonBackend, Inputs: spec.Inputs, Outputs: spec.Outputs, Device: device,
			MaxBatchSize: spec.MaxBatchSize, RunsAlone: spec.MaxBatchSize > 0,
		},
	}, nil
}

func (r tritonRuntime) Prepare(ctx context.Context, spec runtimes.Spec, outputDir string) error {
	l, err := r.loaderOf(ctx, spec)
	if err == nil {
		err = l.prepare(ctx)
	}
	if err != nil || outputDir == "" {
		return err
	}
	return l.source.export(ctx, outputDir)
}

// gpuOf finds none under "auto", since only the code knows whether it can use one.
func gpuOf(spec runtimes.Spec) (ordinal int, isGPU bool) {
	rest, isGPU := strings.CutPrefix(spec.Device, "cuda")
	ordinal, _ = strconv.Atoi(strings.TrimPrefix(rest, ":"))
	return ordinal, isGPU
}

// tritonArguments are those of the class's initialize.
func tritonArguments(spec runtimes.Spec, modelDir string) (map[string]string, error) {
	describe := func(tensors []v2.TensorMetadata) (described []map[string]any) {
		for _, t := range tensors {
			dataType := "TYPE_" + strings.Replace(string(t.Datatype), string(v2.Bytes), "STRING", 1)
			described = append(described, map[string]any{"name": t.Name, "data_type": dataType, "dims": t.Shape[min(spec.MaxBatchSize, 1):], "optional": t.Optional})
		}
		return described
	}
	parameters := map[string]any{}
	for key, value := range spec.BackendParameters {
		parameters[key] = map[string]any{"string_value": value}
	}
	kind := "CPU"
	device, isGPU := gpuOf(spec)
	if isGPU {
		kind = "GPU"
	}
	config, err := json.Marshal(map[string]any{
		"name": spec.Name, "backend": runtimes.PythonBackend, "max_batch_size": spec.MaxBatchSize,
		"input": describe(spec.Inputs), "output": describe(spec.Outputs), "parameters": parameters,
		"instance_group": []any{map[string]any{"kind": "KIND_" + kind, "count": 1}},
	})
	if err != nil {
		return nil, err
	}
	modelDir, err = filepath.Abs(modelDir)
	return map[string]string{
		"model_config": string(config), "model_name": spec.Name, "model_version": spec.Version, "model_repository": modelDir,
		"model_instance_kind": kind, "model_instance_name": spec.Name + "_0", "model_instance_device_id": strconv.Itoa(device),
	}, err
}

// tritonModel is a loaded TritonPythonModel.
type tritonModel struct {
	*worker.Pool
	file      string
	info      runtimes.Info
	signature *arrays.Signature
}

// tritonTensor crosses to the worker and back with its data in the protocol's layout, as Base64.
type tritonTensor struct {
	Name     string      `json:"name"`
	Datatype v2.Datatype `json:"datatype"`
	Shape    []int64     `json:"shape"`
	Data     []byte      `json:"data"`
}

func (m *tritonModel) Info() runtimes.Info { return m.info }

func (m *tritonModel) Infer(ctx context.Context, req *v2.InferRequest) (*v2.InferResponse, error) {
	checked, err := m.signature.WithMembers(*req)
	if err != nil {
		return nil, err
	}
	// Only the class knows which of the other parameters it reads.
	checked.Parameters = v2.Parameters{"content_type": req.Parameters["content_type"]}
	call, err := m.signature.Decode(&checked)
	if err != nil {
		return nil, err
	}
	inputs := make([]tritonTensor, len(call.Inputs))
	for i, t := range call.Inputs {
		inputs[i] = tritonTensor{t.Name, t.Datatype, t.Shape, t.Data}
	}
	value, err := m.Call(ctx, script.Endpoint, map[string]any{"id": req.ID, "inputs": inputs, "outputs": call.Outputs, "parameters": req.Parameters})
	if err != nil {
		return nil, err
	}
	var response struct {
		Outputs    []tritonTensor
		Parameters json.RawMessage
	}
	if err := json.Unmarshal(value, &response); err != nil {
		return nil, fmt.Errorf("%s: reading the response: %w", m.file, err)
	}
	results, err := m.results(call.Outputs, response.Outputs)
	if err != nil {
		return nil, err
	}
	if err := v2.ChargeReply(ctx, call.ReplyCost(ctx, results), "send a smaller input, ask for fewer outputs or classes"); err != nil {
		return nil, err
	}
	reply, err := call.Encode(results)
	if err != nil {
		return nil, err
	}
	parsed, err := v2.ParseJSON(response.Parameters)
	if parameters, _ := parsed.(map[string]any); len(parameters) > 0 {
		maps.Copy(parameters, reply.Parameters)
		reply.Parameters = parameters
	}
	return reply, err
}

// results leaves empty the place of an output that the class has not given.
func (m *tritonModel) results(names []string, given []tritonTensor) ([]v2.Tensor, error) {
	results := make([]v2.Tensor, len(names))
	for _, t := range given {
		at := slices.Index(names, t.Name)
		if at < 0 {
			continue
		}
		declared := m.info.Outputs[slices.IndexFunc(m.info.Outputs, func(output v2.TensorMetadata) bool { return output.Name == t.Name })]
		if t.Datatype != declared.Datatype {
			return nil, v2.Errorf(v2.Internal, "%s gave output %q as %s, but config.pbtxt says %s; convert it with astype, or change its data_type",
				m.file, t.Name, t.Datatype, declared.Datatype)
		}
		results[at] = v2.Tensor{Name: t.Name, Datatype: t.Datatype, Shape: t.Shape, Data: t.Data}
	}
	return results, nil
}
