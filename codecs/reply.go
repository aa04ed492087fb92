package codecs

import (
	"fmt"
	"strings"
	"unicode/utf16"

	v2 "github.com/ortserve/ortserve/v2"
)

// encoder writes the reply to one request, whole or in parts.
type encoder struct {
	outputs []output
	perText int
	// parameters go out once, with the reply or its first part.
	parameters v2.Parameters
}

func newEncoder(request *textRequest, options GenerateOptions, outputs []output) *encoder {
	e := &encoder{outputs: outputs, parameters: v2.Parameters{}}
	if !request.unnested {
		e.perText = options.NumReturnSequences
	}
	request.report.addTo(e.parameters)
	if options.DoSample {
		e.parameters["seed"] = unsignedParameter(options.Seed)
	}
	return e
}

func (e *encoder) reply(generations []Generation) (*v2.InferResponse, error) {
	return e.encode(batch{sequences: generations, perText: e.perText})
}

// part leaves the finish reason empty and the counts 0 until a sequence's last chunk.
func (e *encoder) part(chunk Chunk) (*v2.InferResponse, error) {
	var piece Generation
	if chunk.Finished != nil {
		piece = *chunk.Finished
	}
	piece.Text, piece.Tokens = chunk.Text, []Token{chunk.Token}
	e.parameters["index"] = int64(chunk.Index)
	return e.encode(batch{sequences: []Generation{piece}, perText: e.perText, streamed: true})
}

func (e *encoder) encode(b batch) (*v2.InferResponse, error) {
	reply := &v2.InferResponse{Outputs: make([]v2.Tensor, len(e.outputs))}
	for i, o := range e.outputs {
		tensor, err := o.encode(b)
		if err != nil {
			return nil, err
		}
		tensor.Name, tensor.Parameters = o.name, v2.Parameters{"content_type": o.contentType}
		reply.Outputs[i] = tensor
	}
	if len(e.parameters) > 0 {
		reply.Parameters, e.parameters = e.parameters, v2.Parameters{}
	}
	return reply, nil
}

// pythonJSONString is Python's json.dumps(text), which writes only ASCII.
func pythonJSONString(text string) string {
	const escaped, letters = "\"\\\b\f\n\r\t", `"\bfnrt`
	var out strings.Builder
	out.Grow(len(text) + len(`""`))
	out.WriteByte('"')
	for _, r := range text {
		switch i := strings.IndexRune(escaped, r); {
		case i >= 0:
			out.WriteByte('\\')
			out.WriteByte(letters[i])
		case r >= ' ' && r <= '~':
			out.WriteByte(byte(r))
		case r > 0xffff:
			high, low := utf16.EncodeRune(r)
			fmt.Fprintf(&out, `\u%04x\u%04x`, high, low)
		default:
			fmt.Fprintf(&out, `\u%04x`, r)
		}
	}
	out.WriteByte('"')
	return out.String()
}
