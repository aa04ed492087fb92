// Package arrays fits V2 requests to a model that takes plain tensors. It reads
// and writes NumPy arrays and pandas tables as MLServer's codecs do.
package arrays

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs/internal/convention"
	"github.com/ortserve/ortserve/codecs/internal/quote"
	v2 "github.com/ortserve/ortserve/v2"
)

// Signature is what a plain tensor model takes and gives. It checks requests
// against that, and applies MLServer's content types and Triton's
// classification extension. It must not change once in use.
type Signature struct {
	Inputs  []Port
	Outputs []Port
	// ContentType applies to requests that name none.
	ContentType string
	// Columns, if any, are the names and order of a table's columns.
	Columns []Port
	// SkipsOtherColumns reports a column that is not among them, as MLflow does, and does not refuse it.
	SkipsOtherColumns bool
	// FirstOutputAlias, unless empty, is another name by which a request may ask for the first output.
	FirstOutputAlias string
	// Batched says that every tensor leads with the batch dimension.
	Batched bool
	// Strict refuses parameters that would otherwise be reported as ignored.
	Strict bool

	maxRows int64
}

// Port is one input or output. An output's Parameters go into every reply.
type Port struct {
	v2.TensorMetadata
	// AnyRank says that Shape is only a placeholder.
	AnyRank bool
	// DimNames is empty or has an entry for each axis. Inputs must agree on
	// the size of every name but "".
	DimNames []string
	// ContentType applies when the request names none for this tensor.
	ContentType string
	// Labels are an output's class names.
	Labels []string
	// Declared says that the settings gave Shape, so an output is held to it too.
	Declared bool
	// AddedAxes counts the ones at the end of Shape that the model's own tensor lacks.
	AddedAxes int
	// Sequence names the list that an output is part of, by which a request may ask for all its parts.
	Sequence string
}

// GraphShape is the shape of the model's own tensor.
func (p *Port) GraphShape() []int64 { return p.Shape[:len(p.Shape)-p.AddedAxes] }

func (p *Port) takes(shape []int64) bool {
	return p.AnyRank || slices.EqualFunc(p.Shape, shape, func(want, got int64) bool { return want == -1 || want == got })
}

// Call is a request that fits a Signature.
type Call struct {
	// Inputs are in the signature's order, less the optional ones left out.
	// Each has its port's name and datatype, and a resolved shape.
	Inputs []v2.Tensor
	// Outputs are the names of the ports that the caller wants, each once.
	Outputs []string

	signature   *Signature
	contentType string
	// typed says that the caller speaks in content types, so the reply does.
	typed   bool
	formats []outputFormat
	ignored []string
	// slip is the first misspelt content type.
	slip error
}

type outputFormat struct {
	// name is the caller's for the port, and result its place among the Outputs.
	name        string
	result      int
	port        *Port
	contentType string
	topClasses  int
}

// Decode checks a request. Its errors are all [v2.Invalid].
func (s *Signature) Decode(req *v2.InferRequest) (*Call, error) {
	call := &Call{signature: s}
	call.contentType = cmp.Or(call.readParameters("", req.Parameters), s.ContentType)
	call.typed = call.contentType != ""
	for key := range req.Fields {
		if key != "model_name" && key != "model_version" {
			call.ignore(key)
		}
	}
	if err := call.decodeInputs(req.Inputs); err != nil && call.slip == nil {
		return nil, v2.Errorf(v2.Invalid, "%w; the model takes %s", err, describePorts(s.Inputs))
	}
	if err := call.selectOutputs(req.Outputs); call.slip != nil {
		return nil, v2.Errorf(v2.Invalid, "%w", call.slip)
	} else if err != nil {
		return nil, v2.Errorf(v2.Invalid, "%w; the model gives %s", err, describePorts(s.Outputs))
	}
	if err := s.checkBatch(call.Inputs); err != nil {
		return nil, v2.Errorf(v2.Invalid, "%w", err)
	}
	slices.Sort(call.ignored)
	if s.Strict && len(call.ignored) > 0 {
		return nil, v2.Errorf(v2.Invalid, "the model does not take the parameters %q, and strict_parameters is set",
			strings.Join(call.ignored, ","))
	}
	return call, nil
}

// readParameters notes the keys that have no effect and returns the content
// type. The owner is a tensor's name, or empty for the request.
func (c *Call) readParameters(owner string, parameters v2.Parameters, understood ...string) (contentType string) {
	for key, value := range parameters {
		switch name, _ := value.(string); {
		case key == convention.ContentTypeKey && IsContentType(name):
			contentType = name
		case key == convention.ContentTypeKey && checkSpelling(name) != nil:
			c.slip = cmp.Or(c.slip, checkSpelling(name))
		case value == nil, key != convention.ContentTypeKey && convention.IsProtocolKey(key), slices.Contains(understood, key):
		case owner == "":
			c.ignore(key)
		default:
			c.ignore(owner + "." + key)
		}
	}
	return contentType
}

func (c *Call) ignore(name string) {
	if len(c.ignored) < quote.MaxNames {
		c.ignored = append(c.ignored, quote.Name(name))
	}
}

func (c *Call) selectOutputs(requested []v2.RequestedOutput) error {
	ports := c.signature.Outputs
	if len(requested) == 0 {
		c.Outputs, c.formats = make([]string, len(ports)), make([]outputFormat, len(ports))
		for i := range ports {
			c.Outputs[i], c.formats[i] = ports[i].Name, outputFormat{name: ports[i].Name, result: i, port: &ports[i], contentType: ports[i].ContentType}
		}
		return nil
	}
	for i, output := range requested {
		if at := findPort(ports, output.Name, i); at >= 0 {
			if err := c.selectOutput(&ports[at], output); err != nil {
				return err
			}
		} else if err := c.selectByOtherName(output); err != nil {
			return err
		}
	}
	return nil
}

func (c *Call) selectByOtherName(output v2.RequestedOutput) error {
	ports, before := c.signature.Outputs, len(c.formats)
	if output.Name != "" && output.Name == c.signature.FirstOutputAlias {
		return c.selectOutput(&ports[0], output)
	}
	for i, port := range ports {
		if port.Sequence != "" && port.Sequence == output.Name {
			if err := c.selectOutput(&ports[i], v2.RequestedOutput{Name: port.Name, Parameters: output.Parameters}); err != nil {
				return err
			}
		}
	}
	if len(c.formats) == before {
		return fmt.Errorf("unknown output %.80q", output.Name)
	}
	return nil
}

func (c *Call) selectOutput(port *Port, output v2.RequestedOutput) error {
	if slices.ContainsFunc(c.formats, func(other outputFormat) bool { return other.name == output.Name }) {
		return fmt.Errorf("output %q is requested twice", output.Name)
	}
	format, err := c.formatOf(port, output.Parameters)
	if err != nil {
		return fmt.Errorf("output %q: %w", output.Name, err)
	}
	if format.name, format.result = output.Name, slices.Index(c.Outputs, port.Name); format.result < 0 {
		format.result, c.Outputs = len(c.Outputs), append(c.Outputs, port.Name)
	}
	c.formats = append(c.formats, format)
	return nil
}

func (c *Call) formatOf(port *Port, parameters v2.Parameters) (outputFormat, error) {
	contentType := cmp.Or(c.readParameters(port.Name, parameters, classificationKey), port.ContentType)
	topClasses, err := readClassCount(parameters[classificationKey], port.Datatype)
	if err == nil && topClasses == 0 {
		err = CheckContentType(contentType, port.Datatype)
	}
	return outputFormat{port: port, contentType: contentType, topClasses: topClasses}, err
}

// Encode makes the reply from the model's results, one for each of Outputs.
// A result with no datatype is an optional output that holds nothing.
func (c *Call) Encode(results []v2.Tensor) (*v2.InferResponse, error) {
	reply := &v2.InferResponse{Outputs: make([]v2.Tensor, 0, len(results))}
	for _, format := range c.formats {
		output := results[format.result]
		if output.Datatype == "" {
			continue
		}
		output.Name, output.Parameters = format.name, maps.Clone(format.port.Parameters)
		for range format.port.AddedAxes {
			output.Shape = append(slices.Clip(output.Shape), 1)
		}
		if format.port.Declared && !format.port.takes(output.Shape) {
			return nil, v2.Errorf(v2.Invalid, "for this input, output %q has shape %v, but the model's settings give it %v",
				output.Name, output.Shape, format.port.Shape)
		}
		var err error
		if format.topClasses > 0 {
			output, err = classifyOutput(output, format.topClasses, format.port.Labels, c.hasRows(format.port))
		}
		if err == nil && (c.typed || format.contentType != "") {
			output, err = encodeContent(output, format.contentType)
		}
		if err != nil {
			return nil, err
		}
		reply.Outputs = append(reply.Outputs, output)
	}
	if len(c.ignored) > 0 {
		reply.Parameters = v2.Parameters{"ignored_parameters": strings.Join(c.ignored, ",")}
	}
	return reply, nil
}

// hasRows stands for Triton's question of whether the model batches, which it
// answers with yes for a graph whose first dimension is variable.
func (c *Call) hasRows(output *Port) bool {
	return c.signature.Batched || output.AnyRank || len(output.Shape) > 1 && output.Shape[0] == -1
}

// findPort tries the likely place first, as a table may have hundreds.
func findPort(ports []Port, name string, likely int) int {
	if likely < len(ports) && ports[likely].Name == name {
		return likely
	}
	return slices.IndexFunc(ports, func(p Port) bool { return p.Name == name })
}

func describePorts(ports []Port) string {
	const most = 24
	if len(ports) == 0 {
		return "no inputs"
	}
	var parts []string
	for _, port := range ports[:min(len(ports), most)] {
		part := fmt.Sprintf("%q %s %v", port.Name, port.Datatype, port.Shape)
		if port.AnyRank {
			part = fmt.Sprintf("%q %s of any shape", port.Name, port.Datatype)
		}
		if port.Optional {
			part += " (optional)"
		}
		parts = append(parts, part)
	}
	if len(ports) > most {
		parts = append(parts, fmt.Sprintf("and %d more that its metadata lists", len(ports)-most))
	}
	return strings.Join(parts, ", ")
}
