package settings

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ortserve/ortserve/runtimes/setting"
	v2 "github.com/ortserve/ortserve/v2"
)

// TritonFile is Triton's file of model settings.
const TritonFile = "config.pbtxt"

const (
	// maxSpecificVersions bounds the entries that a scan makes for absent versions.
	maxSpecificVersions = 1000
	// defaultMaxBatchSize is what Triton completes a configuration with.
	defaultMaxBatchSize = 4
)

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
	t := Triton{Name: top.text("name"), Filename: top.text("default_model_filename"), LabelFiles: map[string]string{}}
	t.readBackend(top)
	t.readVersionPolicy(top.child("version_policy"))

	m := &t.model
	m.MaxBatchSize, m.RunAlone = int(top.integer("max_batch_size", math.MaxInt32)), true
	if !t.IsEnsemble() && !t.IsPython() {
		t.readBatching(top)
	}
	m.InputReshapes, m.OutputReshapes = map[string]Reshape{}, map[string]Reshape{}
	for _, input := range top.each("input") {
		tensor := t.readTensor(input, m.InputReshapes)
		tensor.Optional = input.boolean("optional")
		input.accept("format", "format_none")
		input.refuse("allow_ragged_batch", "give the input a fixed rank, and remove it", protoFalse...)
		m.Inputs = append(m.Inputs, tensor)
	}
	for _, output := range top.each("output") {
		tensor := t.readTensor(output, m.OutputReshapes)
		if file := output.text("label_filename"); file != "" {
			t.LabelFiles[tensor.Name] = file
		}
		m.Outputs = append(m.Outputs, tensor)
	}
	switch {
	case t.IsEnsemble():
		t.readSteps(top)
	case t.IsPython():
		t.readPython(top)
	default:
		t.readDevice(top.each("instance_group"))
		t.readParameters(top.each("parameters"))
	}
	passOverOtherFields(top)
	ignored, err := top.finish()
	m.Ignored = append(m.Ignored, ignored...)
	return t, cmp.Or(top.firstSlip(), top.firstUnknown(), err)
}

func (t *Triton) readBatching(top *object) {
	m := &t.model
	m.RunAlone = !top.has("dynamic_batching")
	if !m.RunAlone && m.MaxBatchSize == 0 && !top.has("input") && !top.has("output") {
		m.MaxBatchSize = defaultMaxBatchSize
	} else if !m.RunAlone && m.MaxBatchSize == 0 {
		m.Ignored = append(m.Ignored, "dynamic_batching (without max_batch_size)")
	}
	batching := top.child("dynamic_batching")
	m.MaxBatchTime = time.Duration(batching.integer("max_queue_delay_microseconds", maxBatchSeconds*1e6)) * time.Microsecond
	for _, size := range batching.integers("preferred_batch_size", 1) {
		if size > int64(m.MaxBatchSize) {
			batching.fail("preferred_batch_size", size, fmt.Sprintf("at most max_batch_size, %d", m.MaxBatchSize))
		}
		m.PreferredBatchSizes = append(m.PreferredBatchSizes, int(size))
	}
	// These decide which call waits or is turned away, and never what it is answered.
	batching.accept("preserve_ordering", protoFalse...)
	batching.accept("priority_levels", "0")
	batching.accept("default_priority_level", "0")
	batching.harmless("default_queue_policy", "priority_queue_policy")
}

func (t *Triton) readBackend(top *object) {
	for _, key := range []string{"platform", "backend"} {
		if value := top.text(key); value != "" {
			t.model.Runtime, t.model.RuntimeSetting = value, fmt.Sprintf("%s %.100q", key, value)
		}
	}
	if t.model.Runtime == "onnxruntime" || t.model.Runtime == "onnxruntime_onnx" {
		t.model.Runtime = "onnx"
	} else if t.model.Runtime == "" && top.has("ensemble_scheduling") {
		t.model.Runtime = EnsemblePlatform
	}
}

// readParameters reads them as model-settings.json's parameters.extra is read.
func (t *Triton) readParameters(parameters []*object) {
	m := &t.model
	m.Extra = v2.Parameters{}
	var limit string
	for _, parameter := range parameters {
		switch key, value := parameter.text("key"), parameter.child("value").text("string_value"); key {
		case "task":
			m.Task = value
		case "dtype":
			m.DType = strings.ToLower(value)
		case "device":
			m.Device, m.DeviceSetting = deviceName(value), ""
		case "intra_op_thread_count":
			// Zero asks for the default.
			if value != "0" {
				m.Extra["threads"] = value
			}
		case "gpu_mem_limit":
			limit = value
		default:
			if slices.Contains(harmlessBackendParameters, key) {
				m.Ignored = append(m.Ignored, "parameters."+key)
				continue
			}
			*parameter.err = cmp.Or(*parameter.err, checkSpelling("parameters."+key, key, appliedParameters))
			m.Extra[key] = value
		}
	}
	if limit != "" {
		options, _ := setting.ParsedIfText(m.Extra["provider_options"]).(map[string]any)
		m.Extra["provider_options"] = merged(map[string]any{"gpu_mem_limit": limit}, options)
	}
}

func (t *Triton) readVersionPolicy(policy *object) {
	choices := slices.DeleteFunc([]string{"latest", "all", "specific"}, func(choice string) bool { return !policy.has(choice) })
	switch {
	case len(choices) > 1:
		policy.fail(choices[0], policy.rest(), "the only one of latest, all and specific")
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

// readDevice follows the first group that takes calls: a model has one instance here.
func (t *Triton) readDevice(groups []*object) {
	followed := false
	for _, group := range groups {
		group.take("name")
		group.accept("count", "0", "1")
		// These share devices among instances, or are TensorRT's.
		group.harmless("rate_limiter", "host_policy", "profile", "secondary_devices")
		if group.boolean("passive") || followed {
			group.harmless("kind", "gpus")
			continue
		}
		followed = true
		t.readGroup(group)
	}
}

func (t *Triton) readGroup(group *object) {
	m := &t.model
	gpus := group.integers("gpus", 0)
	switch kind := group.text("kind"); kind {
	case "KIND_CPU":
		m.Device = "cpu"
	case "KIND_GPU":
		m.Device, m.DeviceSetting = "cuda", "instance_group"
		if len(gpus) > 0 {
			m.Device += ":" + strconv.FormatInt(gpus[0], 10)
			gpus = gpus[1:]
		}
	case "", "KIND_AUTO", "KIND_MODEL":
	default:
		group.fail("kind", kind, "KIND_AUTO, KIND_CPU or KIND_GPU")
	}
	if len(gpus) > 0 {
		m.Ignored = append(m.Ignored, fmt.Sprintf("%sgpus %v", group.prefix, gpus))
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
	// Only TensorRT's tensors have these.
	tensor.refuse("is_shape_tensor", "remove it", protoFalse...)
	tensor.refuse("is_non_linear_format_io", "remove it", protoFalse...)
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
		m.PreferredBatchSizes, m.RunAlone = c.PreferredBatchSizes, c.RunAlone
	}
	if c.Inputs != nil {
		m.Inputs, m.InputReshapes, m.ExactInputs = c.Inputs, c.InputReshapes, true
	}
	if c.Outputs != nil {
		m.Outputs, m.OutputReshapes, m.ExactOutputs = c.Outputs, c.OutputReshapes, true
	}
	if c.Device != "" {
		m.Device, m.DeviceSetting = c.Device, c.DeviceSetting
	}
	m.Steps, m.BackendParameters = c.Steps, c.BackendParameters
	m.Task, m.DType = cmp.Or(c.Task, m.Task), cmp.Or(c.DType, m.DType)
	if len(c.Extra) > 0 {
		m.Extra, m.tritonExtra = merged(m.Extra, c.Extra), c.Extra
	}
	m.Ignored = slices.Concat(m.Ignored, c.Ignored)
	return m
}
