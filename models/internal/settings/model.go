package settings

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ortserve/ortserve/codecs/nearmiss"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/setting"
	v2 "github.com/ortserve/ortserve/v2"
)

// Model is what the settings say about one model version.
type Model struct {
	// Spec lacks the files and labels, which the settings only point to.
	runtimes.Spec
	// Runtime is empty when the files decide. RuntimeSetting is the setting
	// that chose it, as the user wrote it.
	Runtime        string
	RuntimeSetting string
	Platform       string
	// URI and Pretrained say where the files are. Pretrained wins.
	URI        string
	Pretrained string
	// Revision is that of a model on the Hub.
	Revision string

	// InputReshapes and OutputReshapes are by tensor name.
	InputReshapes  map[string]Reshape
	OutputReshapes map[string]Reshape

	// Steps are set for an ensemble.
	Steps []v2.EnsembleStep

	// Ignored names the settings that have no effect.
	Ignored []string

	// members are the model-settings.json's, and tritonExtra is the part of
	// Extra that a config.pbtxt gave.
	members     map[string]any
	tritonExtra v2.Parameters
}

// LocationKey is the setting that says where the files are.
func (m Model) LocationKey() string {
	if m.Pretrained != "" {
		return "parameters.extra.pretrained_model"
	}
	return "parameters.uri"
}

// PointsElsewhere reports whether that is anything but the settings' own folder.
func (m Model) PointsElsewhere() bool { return path.Clean(cmp.Or(m.Pretrained, m.URI)) != "." }

// ExtraName is how the user's file spells a key of Extra.
func (m Model) ExtraName(key string) string {
	if _, ok := m.tritonExtra[key]; ok {
		return "parameters." + key
	}
	return "parameters.extra." + key
}

// CheckExtra fails if one of the keys of Extra that a runtime honours is
// misspelt, or is outside parameters.extra.
func (m Model) CheckExtra(honoured []string) error {
	for _, key := range slices.Sorted(maps.Keys(m.Extra)) {
		if err := checkSpelling(m.ExtraName(key), key, honoured); err != nil && !isBlank(m.Extra[key]) {
			return err
		}
	}
	return m.checkPlaces(honoured)
}

// checkPlaces finds a key that is a level or two above its place, and not in it too.
func (m Model) checkPlaces(extraKeys []string) error {
	parameters, _ := setting.ParsedIfText(m.members["parameters"]).(map[string]any)
	extra, _ := setting.ParsedIfText(parameters["extra"]).(map[string]any)
	// KServe's examples put a version at the top, where MLServer passes over it.
	for _, key := range []string{"uri", "content_type", "extra"} {
		if !isBlank(m.members[key]) && (isBlank(parameters[key]) || key == "extra") {
			return fmt.Errorf("%s: no such setting (did you mean parameters.%[1]s?); move or remove it", key)
		}
	}
	for _, key := range extraKeys {
		for _, name := range []string{key, "parameters." + key} {
			if slices.Contains(m.Ignored, name) && isBlank(extra[key]) {
				return fmt.Errorf("%s: no such setting (did you mean parameters.extra.%s?); move or remove it", name, key)
			}
		}
	}
	return nil
}

// maxBatchSeconds is far past any useful wait, and catches milliseconds
// written where seconds belong.
const maxBatchSeconds = 3600

// ParseModel reads a model-settings.json. The environment fills its gaps.
func ParseModel(data []byte, env Environment) (Model, error) {
	members, err := parseJSONObject(data)
	if err != nil {
		return Model{}, err
	}
	return env.model(members)
}

func readModel(members map[string]any) (Model, error) {
	top := newObject(members)
	parameters := top.child("parameters")
	extra := parameters.child("extra")
	m := Model{
		Spec: runtimes.Spec{
			Name:         top.text("name"),
			MaxBatchSize: int(top.integer("max_batch_size", math.MaxInt32)),
			MaxBatchTime: time.Duration(math.Round(top.number("max_batch_time", maxBatchSeconds) * float64(time.Second))),
			Inputs:       readTensors(top, "inputs"),
			Outputs:      readTensors(top, "outputs"),
			Version:      readVersion(parameters),
			ContentType:  readContentType(parameters),
			Task:         extra.text("task"),
			DType:        strings.ToLower(extra.text("dtype")),
			Device:       deviceName(extra.text("device")),
		},
		Platform:   top.text("platform"),
		URI:        parameters.text("uri"),
		Pretrained: extra.text("pretrained_model"),
		members:    members,
	}
	if implementation := top.text("implementation"); implementation != "" {
		m.Runtime, m.RuntimeSetting = runtimeOf(implementation), fmt.Sprintf("implementation %.100q", implementation)
		if isMLServerONNX(implementation) {
			m.FirstOutputAlias = "predict"
		}
		// MLServer's version of transformers scores each span of an answer by itself.
		if strings.HasPrefix(implementation, "mlserver_huggingface.") && m.Task == "question-answering" {
			extra.unread = merged(map[string]any{"merge_answers": false}, extra.unread)
		}
	}
	if extra.has("task_suffix") && m.Task == "translation" {
		m.Task += extra.text("task_suffix")
	}
	if tokenizer, _ := setting.Scalar(extra.peek(TokenizerKey)); tokenizer == "" || tokenizer == m.Pretrained {
		extra.text(TokenizerKey)
	}
	m.liftKwargs(extra)
	if m.Runtime != "huggingface" {
		m.readProviders(extra)
	}
	if m.Extra = extra.rest(); len(m.Extra) == 0 {
		m.Extra = nil
	}
	top.harmless(modelKeys.harmless...)
	parameters.harmless(parameterKeys.harmless...)
	top.accept("parallel_workers", "0", "1")
	top.accept("warm_workers", "true", "false")
	top.accept("cache_enabled", "false")
	parameters.accept("autogenerate_inference_pool_gid", "false")
	ignored, err := top.finish()
	m.Ignored = append(ignored, m.Ignored...)
	return m, cmp.Or(err, m.checkPlaces(extra.askedKeys))
}

func readVersion(parameters *object) string {
	if number, ok := parameters.unread["version"].(float64); ok {
		parameters.fail("version", number, "in quotes, since 1.1 and 1.10 are the same number")
	}
	return parameters.text("version")
}

// MLflow stands for the runtime of a model that MLflow saved, until its flavor has been read.
const MLflow = "mlserver_mlflow"

// runtimeOf maps MLServer's Python class to a runtime. Anything else is taken
// for a runtime's own name.
func runtimeOf(implementation string) string {
	switch module, _, _ := strings.Cut(implementation, "."); module {
	case "mlserver_huggingface":
		return "huggingface"
	case "mlserver_onnx":
		return "onnx"
	case MLflow:
		return MLflow
	}
	return implementation
}

// deviceName also reads transformers' numbers, where -1 is the CPU.
func deviceName(device string) string {
	switch ordinal, err := strconv.Atoi(device); {
	case err != nil:
		return strings.ToLower(device)
	case ordinal < 0:
		return "cpu"
	default:
		return "cuda:" + strconv.Itoa(ordinal)
	}
}

func readTensors(top *object, key string) []v2.TensorMetadata {
	var tensors []v2.TensorMetadata
	for _, tensor := range top.each(key) {
		tensors = append(tensors, v2.TensorMetadata{
			Name:       readTensorName(tensor),
			Datatype:   readDatatype(tensor, "datatype"),
			Shape:      tensor.integers("shape", -1),
			Parameters: readTensorParameters(tensor.child("parameters")),
		})
	}
	return tensors
}

func readTensorParameters(parameters *object) v2.Parameters {
	if contentType := readContentType(parameters); contentType != "" {
		parameters.unread["content_type"] = contentType
	}
	return parameters.rest()
}

// contentTypes change how an ONNX model reads a tensor. MLServer passes over a name that it does not know.
var contentTypes = []string{"np", "pd", "str", "base64", "datetime"}

func readContentType(parameters *object) string {
	name := parameters.text("content_type")
	if meant := nearmiss.Of(name, contentTypes); meant != "" {
		parameters.fail("content_type", name, "spelt "+meant)
	}
	return name
}

func readTensorName(tensor *object) string {
	name := tensor.text("name")
	if name == "" {
		tensor.fail("name", name, "the tensor's name")
	}
	return name
}

// readDatatype takes the protocol's spelling and Triton's.
func readDatatype(tensor *object, key string) v2.Datatype {
	written := tensor.text(key)
	name := strings.TrimPrefix(strings.ToUpper(written), "TYPE_")
	if name == "STRING" {
		return v2.Bytes
	}
	datatype, err := v2.ParseDatatype(name)
	if err != nil {
		tensor.fail(key, written, "a datatype such as FP32, INT64 or BYTES")
	}
	return datatype
}

// Export writes a model-settings.json for a folder that holds the model's
// files. The name, version, URI and all of parameters.extra are m's as they
// stand now; the rest is as it was read.
func (m Model) Export() ([]byte, error) {
	top := newObject(m.members)
	parameters := top.child("parameters")
	extra := replaced(m.Extra, map[string]string{"task": m.Task, "device": m.Device, "dtype": m.DType})
	parameterMembers := replaced(parameters.rest(), map[string]string{"version": m.Version, "uri": m.URI})
	parameterMembers["extra"] = extra
	members := replaced(top.rest(), map[string]string{"name": m.Name})
	members["parameters"] = parameterMembers
	data, err := json.MarshalIndent(members, "", "  ")
	return append(data, '\n'), err
}

// replaced sets values in a copy of members, and removes the empty ones.
func replaced(members map[string]any, values map[string]string) map[string]any {
	result := map[string]any{}
	maps.Copy(result, members)
	for key, value := range values {
		if result[key] = value; value == "" {
			delete(result, key)
		}
	}
	return result
}
