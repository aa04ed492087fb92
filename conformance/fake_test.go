package conformance_test

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/ortserve/ortserve/conformance"
	"github.com/ortserve/ortserve/conformance/internal/wire"
)

// fake is a small V2 server with every extension. It obeys every rule but for
// its one fault, which the table in faults_test.go names.
type fake struct {
	fault string
	// bareStream gives ModelStreamInfer MLServer's reply form.
	bareStream bool

	// mu serializes all calls.
	mu        sync.Mutex
	models    map[string]fakeModel
	unloaded  map[string]bool
	successes int
	controls  int
	largest   int
	// wedged makes every later inference fail.
	wedged     bool
	lastCaller *wire.Reply
	leaked     map[string]any
	draws      int
}

type fakeModel struct{ inputs, outputs []wire.Tensor }

type object = map[string]any

func newFake(fault string) *fake {
	declare := func(name, datatype string, shape ...int64) wire.Tensor {
		return wire.Tensor{Name: name, Datatype: datatype, Shape: append([]int64{}, shape...)}
	}
	s := &fake{fault: fault, unloaded: map[string]bool{}, leaked: object{}, models: map[string]fakeModel{
		"pair":        {[]wire.Tensor{declare("INPUT0", "FP32", -1, 4)}, []wire.Tensor{declare("OUTPUT0", "FP32", -1, 4), declare("OUTPUT1", "FP32", -1, 4)}},
		"echo-scalar": {[]wire.Tensor{declare("INPUT0", "INT64")}, []wire.Tensor{declare("OUTPUT0", "INT64")}},
		"writer":      {[]wire.Tensor{declare("text_inputs", "BYTES", -1)}, []wire.Tensor{declare("generated_text", "BYTES", -1)}},
	}}
	for datatype := range strings.FieldsSeq("BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 FP16 BF16 FP32 FP64 BYTES") {
		s.models["echo-"+strings.ToLower(datatype)] = fakeModel{[]wire.Tensor{declare("INPUT0", datatype, -1, -1)}, []wire.Tensor{declare("OUTPUT0", datatype, -1, -1)}}
	}
	return s
}

func (s *fake) has(fault string) bool { return s.fault == fault }

// start serves on loopback until the test ends.
func (s *fake) start(t *testing.T, options ...grpc.ServerOption) conformance.Target {
	t.Helper()
	web := httptest.NewServer(s.handler())
	t.Cleanup(web.Close)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := s.grpcServer(options...)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return conformance.Target{HTTP: web.URL, GRPC: listener.Addr().String()}
}

// failure is an error with an HTTP status.
type failure struct {
	status int
	text   string
}

func (f failure) Error() string { return f.text }

func invalid(format string, args ...any) error {
	return failure{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

var errInternal = failure{http.StatusInternalServerError, "internal error"}

func (s *fake) find(name, version string) (fakeModel, error) {
	m, ok := s.models[name]
	switch {
	case !ok && s.has("answers for any model"):
		return s.models["echo-fp32"], nil
	case !ok && s.has("calls a missing model invalid"):
		return m, invalid("no model %s", name)
	case !ok && s.has("gives vague errors"):
		return m, failure{http.StatusNotFound, "no"}
	case !ok, s.unloaded[name]:
		return m, failure{http.StatusNotFound, "no model " + name}
	case version != "" && version != "1" && !s.has("ignores versions"):
		return m, failure{http.StatusNotFound, "no version " + version}
	}
	return m, nil
}

// call answers in JSON's terms for both transports.
func (s *fake) call(op wire.Op, name, version string) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch op {
	case wire.ServerLive:
		return object{"live": !s.has("says it is dead")}, nil
	case wire.ServerReady:
		return object{"ready": !s.has("is never ready")}, nil
	case wire.ServerMetadata:
		return s.serverMetadata(), nil
	case wire.Index, wire.ReadyIndex:
		return s.index(op == wire.ReadyIndex), nil
	case wire.Load, wire.Unload:
		return object{}, s.control(op, name)
	case wire.ModelStatistics:
		if name == "" && s.has("has no overall statistics") {
			return object{"model_stats": []any{}}, nil
		}
		name = cmp.Or(name, "pair")
	}
	m, err := s.find(name, version)
	switch {
	case err != nil:
		return nil, err
	case op == wire.ModelReady:
		return object{"name": name, "ready": !s.has("has no ready model")}, nil
	case op == wire.ModelMetadata:
		return s.modelMetadata(name, m), nil
	case op == wire.ModelConfig:
		return s.config(name, m), nil
	default:
		return s.statistics(name), nil
	}
}

func (s *fake) serverMetadata() object {
	metadata := object{"name": "fake", "version": "1.0",
		"extensions": []string{"binary_tensor_data", "classification", "model_configuration", "model_repository", "statistics"}}
	switch s.fault {
	case "has no name":
		delete(metadata, "name")
	case "lists no extensions":
		metadata["extensions"] = []string{}
	}
	return metadata
}

func (s *fake) modelMetadata(name string, m fakeModel) object {
	metadata := object{"name": name, "platform": "onnx_onnxv1", "versions": []string{"1"}, "inputs": m.inputs, "outputs": m.outputs}
	switch s.fault {
	case "misnames models":
		metadata["name"] = "model"
	case "declares Triton's datatypes":
		metadata["outputs"] = []wire.Tensor{{Name: "OUTPUT0", Datatype: "TYPE_FP32", Shape: []int64{1}}}
	case "declares no outputs":
		delete(metadata, "outputs")
	case "lists a version it lacks":
		metadata["versions"] = []string{"1", "2"}
	}
	return metadata
}

func (s *fake) config(name string, m fakeModel) object {
	describe := func(tensors []wire.Tensor) (described []object) {
		for _, t := range tensors {
			dims := t.Shape[1:]
			if s.has("keeps the batch in dims") {
				dims = t.Shape
			}
			described = append(described, object{"name": t.Name, "data_type": "TYPE_" + strings.Replace(t.Datatype, "BYTES", "STRING", 1), "dims": dims})
		}
		return described
	}
	return object{"name": name, "max_batch_size": 8, "input": describe(m.inputs), "output": describe(m.outputs)}
}

func (s *fake) statistics(name string) object {
	durations := object{}
	for key := range strings.FieldsSeq("success fail queue compute_input compute_infer compute_output cache_hit cache_miss") {
		durations[key] = object{"count": 0, "ns": 0}
	}
	if !s.has("counts nothing") {
		durations["success"] = object{"count": s.successes, "ns": 1}
	}
	if s.has("has no cache statistics") {
		delete(durations, "cache_hit")
	}
	return object{"model_stats": []object{{
		"name": name, "version": "1", "last_inference": 1, "inference_count": s.successes, "execution_count": s.successes, "inference_stats": durations,
	}}}
}

func (s *fake) index(readyOnly bool) []object {
	var entries []object
	for _, name := range slices.Sorted(maps.Keys(s.models)) {
		entry := object{"name": name, "version": "1", "state": "READY", "reason": ""}
		if s.has("misspells states") {
			entry["state"] = "State.READY"
		}
		entries = append(entries, entry)
	}
	if s.has("ignores the ready filter") || !readyOnly && s.has("has a broken model") {
		entries = append(entries, object{"name": "broken", "state": "UNAVAILABLE"})
	}
	return entries
}

func (s *fake) control(op wire.Op, name string) error {
	s.controls++
	if _, ok := s.models[name]; !ok && !s.has("loads anything") {
		return invalid("no model %s", name)
	}
	if op == wire.Unload && !s.has("ignores unload") || op == wire.Load && !s.has("ignores load") {
		s.unloaded[name] = op == wire.Unload
	}
	return nil
}
