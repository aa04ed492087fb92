package conformance

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	"github.com/ortserve/ortserve/conformance/internal/wire"
)

func restChecks() []check {
	return []check{
		{Rule{"rest.reply-schema", Required, "The members of an inference reply have the JSON types of the schema.", specOpenAPI}, overREST, func(p *probe) {
			body := p.infer(p.plain().request).JSON
			p.member(body, "model_name", "string")
			p.member(body, "model_version", "string", "absent", "null")
			p.member(body, "id", "string", "absent", "null")
			p.member(body, "parameters", "object", "absent", "null")
			for _, output := range p.member(body, "outputs", "array").List() {
				p.tensorHeader(output)
				p.member(output, "data", "array")
				p.member(output, "parameters", "object", "absent", "null")
			}
		}},
		{Rule{"rest.no-nulls", Recommended, "An optional member is left out rather than null, which the schema does not allow.", specOpenAPI}, overREST, func(p *probe) {
			body := p.infer(p.plain().request).JSON
			for _, object := range append(body.Get("outputs").List(), body) {
				for _, name := range slices.Sorted(maps.Keys(object.Object())) {
					p.expect(object.Get(name).Kind() != "null", "%q is null", name)
				}
			}
		}},
		{Rule{"rest.scalar-parameters", Required, "The parameters of a reply are strings, numbers or booleans.", specParameters}, overREST, func(p *probe) {
			body := p.infer(p.plain().request).JSON
			for _, object := range append(body.Get("outputs").List(), body) {
				for _, name := range slices.Sorted(maps.Keys(object.Get("parameters").Object())) {
					p.member(object.Get("parameters"), name, "string", "number", "boolean")
				}
			}
		}},
		{Rule{"rest.nested-data", Required, "Nested data means the same as flat data in row-major order.", specTensorData}, overREST, func(p *probe) {
			if p.hasEcho("INT32") {
				req := p.matrixRequest("INT32")
				p.must(echoed(req, p.inferHTTP(p.nested(req))))
				return
			}
			b := p.plain()
			p.must(b.matches(p.inferHTTP(p.nested(b.request))))
		}},
		{Rule{"rest.member-order", Required, "Members may come in any order, data before datatype included, with any white space.", jsonSyntax}, overREST, func(p *probe) {
			b := p.plain()
			req := p.edit(b.request, func(_, _ map[string]any) {})
			var spaced bytes.Buffer
			p.must(json.Indent(&spaced, req.Body, "\r", "\t"))
			req.Body = append(spaced.Bytes(), '\n')
			p.must(b.matches(p.inferHTTP(req)))
		}},
		{Rule{"rest.extra-members", Recommended, "A member that the schema does not name, such as model_name, is tolerated.", kserveClient}, overREST, func(p *probe) {
			b := p.plain()
			p.must(b.matches(p.inferHTTP(p.edit(b.request, func(body, _ map[string]any) { body["model_name"] = p.Model }))))
		}},
		{Rule{"rest.reply-content-type", Required, "A JSON reply is labelled application/json.", specOpenAPI}, overREST, func(p *probe) {
			mediaType := wire.MediaType(p.infer(p.plain().request).Header)
			p.expect(mediaType == "application/json", "the Content-Type is %q", mediaType)
		}},
		{Rule{"rest.no-content-type", Recommended, "A request with no Content-Type is read as JSON.", tritonClient}, overREST, func(p *probe) {
			b := p.plain()
			req := p.encode(b.request)
			req.Header.Del("Content-Type")
			p.must(b.matches(p.inferHTTP(req)))
		}},
		{Rule{"rest.chunked", Recommended, "A chunked body, which has no Content-Length, is read.", httpSemantics}, overREST, func(p *probe) {
			b := p.plain()
			req := p.encode(b.request)
			req.Chunked = true
			p.must(b.matches(p.inferHTTP(req)))
		}},
		{Rule{"rest.wrong-method", Recommended, "A GET of the infer route gets a 4xx status.", httpSemantics}, overREST, func(p *probe) {
			p.refused(p.tryHTTP(wire.Get(wire.ModelPath(p.subject().name, "")+"/infer")), wire.Unimplemented, wire.Invalid, wire.NotFound)
		}},
	}
}

// nested encodes the first input in its natural form.
func (p *probe) nested(req wire.Request) wire.HTTPRequest {
	input := req.Inputs[0]
	if count, _ := wire.Count(input.Shape); len(input.Shape) < 2 || count == 0 || count != int64(len(input.Values)) {
		p.skipf("needs an input with two dimensions, or the echo models of examples/models")
	}
	data := input.Values
	for _, dim := range slices.Backward(input.Shape[1:]) {
		var rows []any
		for row := range slices.Chunk(data, int(dim)) {
			rows = append(rows, row)
		}
		data = rows
	}
	return p.edit(req, func(_, firstInput map[string]any) { firstInput["data"] = data })
}
