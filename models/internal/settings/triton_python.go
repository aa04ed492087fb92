package settings

import (
	"cmp"
	"errors"

	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

// IsPython reports whether the model is a class for Triton's Python backend.
func (t Triton) IsPython() bool { return t.model.Runtime == runtimes.PythonBackend }

// readPython leaves every parameter to the model's own code.
func (t *Triton) readPython(top *object) {
	m := &t.model
	// The class gets one request at a time.
	top.harmless("dynamic_batching")
	top.child("model_transaction_policy").refuse("decoupled", "have execute return one response for each request, and remove it", protoFalse...)
	t.readDevice(top.each("instance_group"))
	m.BackendParameters = v2.Parameters{}
	for _, parameter := range top.each("parameters") {
		m.BackendParameters[parameter.text("key")] = parameter.child("value").text("string_value")
	}
	if m.BackendParameters["EXECUTION_ENV_PATH"] != nil {
		*top.err = cmp.Or(*top.err, errors.New("parameters.EXECUTION_ENV_PATH is not supported; remove it, "+
			"and list the packages in a requirements.txt beside model.py, or unpack the environment and name its interpreter with --python"))
	}
	t.requireTensors(top, "a Python model")
}
