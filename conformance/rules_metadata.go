package conformance

import (
	"errors"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/conformance/internal/wire"
)

func metadataChecks() []check {
	return []check{
		{Rule{"metadata.server", Required, "Server metadata has a name, a version and a list of extensions.", specServerMetadata}, overEach, func(p *probe) {
			body := p.call(wire.ServerMetadata, "", "")
			p.expect(p.member(body, "name", "string").Text() != "", "the name is empty")
			p.member(body, "version", "string")
			p.strings(p.member(body, "extensions", "array"), "extensions")
		}},
		// The prose has /v2 and the OpenAPI document /v2/.
		{Rule{"metadata.trailing-slash", Recommended, "/v2/ answers as /v2 does, or redirects to it.", specOpenAPI}, overREST, func(p *probe) {
			reply, err := p.rest.Do(p.ctx, wire.Get("/v2/"))
			if r, ok := errors.AsType[*wire.Refusal](err); ok && r.Status/100 == 3 && strings.HasSuffix(r.Header.Get("Location"), "/v2") {
				return
			}
			p.must(err)
			p.member(p.parse(reply.Body), "name", "string")
		}},
		{Rule{"metadata.model", Required, "Model metadata has the model's name and a platform.", specModelMetadata}, overEach, func(p *probe) {
			body := p.call(wire.ModelMetadata, p.subject().name, "")
			name := p.member(body, "name", "string").Text()
			p.expect(name == p.Model, "the name is %q, not %q", name, p.Model)
			p.member(body, "platform", "string")
			p.strings(p.member(body, "versions", "array", "absent", "null"), "versions")
		}},
		{Rule{"metadata.tensors", Required, "Each declared tensor has a name, a known datatype and a shape, with -1 for a variable size.", specModelMetadata}, overEach, func(p *probe) {
			body := p.modelMetadata()
			tensors := slices.Concat(p.member(body, "inputs", "array", "absent").List(), p.member(body, "outputs", "array", "absent").List())
			if len(tensors) == 0 {
				p.skipf("the model declares no tensors")
			}
			for _, tensor := range tensors {
				t := p.tensorHeader(tensor)
				p.expect(!slices.ContainsFunc(t.Shape, func(dim int64) bool { return dim < -1 }), "%q has shape %v", t.Name, t.Shape)
			}
		}},
		{Rule{"metadata.complete", Recommended, "Model metadata lists inputs and outputs, so that a client can build a request.", specModelMetadata}, overEach, func(p *probe) {
			m := parseModel(p.Model, p.modelMetadata())
			p.expect(len(m.inputs) > 0, "it lists no inputs")
			p.expect(len(m.outputs) > 0, "it lists no outputs")
		}},
		{Rule{"metadata.versions", Required, "A version that metadata lists can be asked for by name.", specModelMetadata}, overEach, func(p *probe) {
			versions := p.versions()
			for _, version := range versions[:min(len(versions), 4)] {
				p.call(wire.ModelMetadata, p.Model, version)
			}
		}},
		{Rule{"metadata.unknown-model", Required, "Asking for the metadata of a model that does not exist gets an error status.", specErrors}, overEach, func(p *probe) {
			p.refused(p.tryCall(wire.ModelMetadata, missingModel, ""))
		}},
		{Rule{"metadata.extensions", Recommended, "Server metadata lists the extensions that work.", specServerMetadata}, overEach, func(p *probe) {
			req := raw(p.plain().request)
			works := []struct {
				name string
				ok   bool
			}{
				{binaryExtension, p.via.kind == overREST && p.tryInfer(req) == nil},
				{repositoryExtension, p.tryCall(wire.Index, "", "") == nil},
				{configExtension, p.tryCall(wire.ModelConfig, p.Model, "") == nil},
				{statisticsExtension, p.tryCall(wire.ModelStatistics, p.Model, "") == nil},
			}
			p.log.Take()
			listed := p.call(wire.ServerMetadata, "", "").Get("extensions").Texts()
			for _, extension := range works {
				p.expect(!extension.ok || slices.Contains(listed, extension.name), "%s works, but is not in %q", extension.name, listed)
			}
		}},
	}
}

// modelMetadata leaves a failure to the rule metadata.model.
func (p *probe) modelMetadata() wire.Value {
	body, err := p.via.Call(p.ctx, wire.ModelMetadata, p.subject().name, "")
	if err != nil {
		p.skipf("model %q has no metadata (%v)", p.Model, err)
	}
	return body
}

func (p *probe) versions() []string {
	versions := p.subject().versions
	if len(versions) == 0 {
		p.skipf("needs a --model that lists versions")
	}
	return versions
}

func (p *probe) strings(list wire.Value, name string) {
	for _, item := range list.List() {
		p.expect(item.Kind() == "string", "an item of %q is %s, not string", name, item.Kind())
	}
}

// tensorHeader checks the members that tensors and their metadata share.
func (p *probe) tensorHeader(tensor wire.Value) wire.Tensor {
	t := wire.ParseTensor(tensor)
	p.expect(p.member(tensor, "name", "string").Text() != "", "a tensor's name is empty")
	p.expect(wire.IsDatatype(t.Datatype), "%q has unknown datatype %q", t.Name, t.Datatype)
	_, ok := tensor.Get("shape").Ints()
	p.expect(ok, "the shape of %q is not an array of integers", t.Name)
	return t
}
