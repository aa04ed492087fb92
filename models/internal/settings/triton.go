package settings

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	v2 "github.com/ortserve/ortserve/v2"
)

// TritonFile is Triton's file of model settings.
const TritonFile = "config.pbtxt"

// maxSpecificVersions bounds the entries that a scan makes for absent versions.
const maxSpecificVersions = 1000

// Triton is a config.pbtxt. The zero value is a model that has none.
type Triton struct {
	Name string
	// Filename is the graph's name in each version's folder.
	Filename string
	// LabelFiles are by output, and relative to the config.pbtxt.
	LabelFiles map[string]string

	allVersions bool
	latest      int
	specific    []int64
	model       Model
}

// Reshape is a tensor whose shape on the wire differs from the graph's. Both
// include the batch dimension, and they have equally many variable ones.
type Reshape struct{ Wire, Graph []int64 }

// ParseTriton reads a config.pbtxt.
func ParseTriton(data []byte) (Triton, error) {
	fields, err := parseTextProto(data)
	if err != nil {
		return Triton{}, err
	}
	top := newObject(fields)
	for _, feature := range []string{"ensemble_scheduling", "sequence_batching", "batch_input", "batch_output"} {
		if top.has(feature) {
			return Triton{}, fmt.Errorf("%s is not supported, and the model would answer differently without it", feature)
		}
	}
	t := Triton{Name: top.text("name"), Filename: top.text("default_model_filename"), LabelFiles: map[string]string{}}
	t.readBackend(top)
	t.readVersionPolicy(top.child("version_policy"))
	t.readDevice(top.each("instance_group"))

	m := &t.model
	m.MaxBatchSize = int(top.integer("max_batch_size", math.MaxInt32))
	delay := top.child("dynamic_batching").integer("max_queue_delay_microseconds", maxBatchSeconds*1e6)
	m.MaxBatchTime = time.Duration(delay) * time.Microsecond
	m.InputReshapes, m.OutputReshapes = map[string]Reshape{}, map[string]Reshape{}
	for _, input := range top.each("input") {
		tensor := t.readTensor(input, m.InputReshapes)
		tensor.Optional = input.boolean("optional")
		input.accept("format", "format_none")
		m.Inputs = append(m.Inputs, tensor)
	}
	for _, output := range top.each("output") {
		tensor := t.readTensor(output, m.OutputReshapes)
		if file := output.text("label_filename"); file != "" {
			t.LabelFiles[tensor.Name] = file
		}
		m.Outputs = append(m.Outputs, tensor)
	}
	t.readParameters(top.each("parameters"))
	ignored, err := top.finish()
	m.Ignored = append(m.Ignored, ignored...)
	return t, err
}

func (t *Triton) readBackend(top *object) {
	for _, key := range []string{"platform", "backend"} {
		if value := top.text(key); value != "" {
			t.model.Runtime, t.model.RuntimeSetting = value, fmt.Sprintf("%s %.100q", key, value)
		}
	}
	if t.model.Runtime == "onnxruntime" || t.model.Runtime == "onnxruntime_onnx" {
		t.model.Runtime = "onnx"
	}
}

// readParameters reads them as model-settings.json's parameters.extra is read.
func (t *Triton) readParameters(parameters []*object) {
	m := &t.model
	m.Extra = v2.Parameters{}
	for _, parameter := range parameters {
		switch key, value := parameter.text("key"), parameter.child("value").text("string_value"); key {
		case "task":
			m.Task = value
		case "dtype":
			m.DType = strings.ToLower(value)
		case "device":
			m.Device = deviceName(value)
		case "intra_op_thread_count":
			// Zero asks for the default.
			if value != "0" {
				m.Extra["threads"] = value
			}
		default:
			m.Extra[key] = value
		}
	}
}

func (t *Triton) readVersionPolicy(policy *object) {
	switch {
	case policy.has("all"):
		policy.child("all")
		t.allVersions = true
	case policy.has("specific"):
		t.specific = policy.child("specific").integers("versions", 0)
		if len(t.specific) > maxSpecificVersions {
			policy.fail("specific.versions", t.specific, fmt.Sprintf("a list of at most %d", maxSpecificVersions))
		}
	default:
		t.latest = int(policy.child("latest").integer("num_versions", math.MaxInt32))
	}
}

// readDevice follows the first group: a model has one instance here.
func (t *Triton) readDevice(groups []*object) {
	if len(groups) == 0 {
		return
	}
	group := groups[0]
	group.take("name")
	group.accept("count", "0", "1")
	gpus := group.integers("gpus", 0)
	switch kind := group.text("kind"); kind {
	case "KIND_CPU":
		t.model.Device = "cpu"
	case "KIND_GPU":
		t.model.Device = "cuda"
		if len(gpus) > 0 {
			t.model.Device += ":" + strconv.FormatInt(gpus[0], 10)
			gpus = gpus[1:]
		}
	case "", "KIND_AUTO", "KIND_MODEL":
	default:
		group.fail("kind", kind, "KIND_AUTO, KIND_CPU or KIND_GPU")
	}
	if len(gpus) > 0 {
		t.model.Ignored = append(t.model.Ignored, fmt.Sprintf("%sgpus %v", group.prefix, gpus))
	}
}

// readTensor returns the tensor as the graph has it.
func (t *Triton) readTensor(tensor *object, reshapes map[string]Reshape) v2.TensorMetadata {
	batched := func(dims []int64) []int64 {
		if t.model.MaxBatchSize > 0 {
			return slices.Insert(dims, 0, -1)
		}
		return dims
	}
	result := v2.TensorMetadata{
		Name:     readTensorName(tensor),
		Datatype: readDatatype(tensor, "data_type"),
		Shape:    batched(tensor.integers("dims", -1)),
	}
	if tensor.has("reshape") {
		reshape := Reshape{Wire: result.Shape, Graph: batched(tensor.child("reshape").integers("shape", -1))}
		if !slices.Equal(fixedRuns(reshape.Wire), fixedRuns(reshape.Graph)) {
			tensor.fail("reshape", reshape.Graph, fmt.Sprintf("a shape with the same elements as %v", reshape.Wire))
		}
		reshapes[result.Name], result.Shape = reshape, reshape.Graph
	}
	return result
}

// fixedRuns multiplies the dimensions between the variable ones.
func fixedRuns(shape []int64) []int64 {
	runs := []int64{1}
	for _, dim := range shape {
		if dim < 0 {
			runs = append(runs, 1)
		} else {
			runs[len(runs)-1] *= dim
		}
	}
	return runs
}

// Versions applies the version policy to the versions present. A version that
// the policy names is wanted even if it is absent.
func (t Triton) Versions(present []int64) []int64 {
	if t.specific != nil {
		return slices.Compact(slices.Sorted(slices.Values(t.specific)))
	}
	present = slices.Sorted(slices.Values(present))
	if t.allVersions {
		return present
	}
	return present[max(0, len(present)-max(1, t.latest)):]
}

// Over lays the configuration over m.
func (t Triton) Over(m Model) Model {
	c := t.model
	if c.Runtime != "" {
		m.Runtime, m.RuntimeSetting = c.Runtime, c.RuntimeSetting
	}
	if c.MaxBatchSize > 0 {
		m.MaxBatchSize, m.MaxBatchTime, m.BatchByRows = c.MaxBatchSize, c.MaxBatchTime, true
	}
	if c.Inputs != nil {
		m.Inputs, m.InputReshapes = c.Inputs, c.InputReshapes
	}
	if c.Outputs != nil {
		m.Outputs, m.OutputReshapes = c.Outputs, c.OutputReshapes
	}
	m.Task, m.Device, m.DType = cmp.Or(c.Task, m.Task), cmp.Or(c.Device, m.Device), cmp.Or(c.DType, m.DType)
	if len(c.Extra) > 0 {
		m.Extra, m.tritonExtra = merged(m.Extra, c.Extra), c.Extra
	}
	m.Ignored = slices.Concat(m.Ignored, c.Ignored)
	return m
}
