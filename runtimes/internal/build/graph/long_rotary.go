package graph

import "github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"

// InputRotaryRows is int32 [tokens]: each token's row of the rotary tables, in a graph with
// a [DecoderShape.ShortContext]. Those of a long sequence follow the short context's.
const InputRotaryRows = "rotary_rows"

// rotated applies RoPE ahead of attention, whose operators would give all rows the same angles.
func (d *Decoder) rotated(a Attention) Attention {
	if d.rotaryRows == (Value{}) {
		d.rotaryRows = d.widePlaces(d.indexInput(InputRotaryRows, "tokens"))
	}
	width := a.Heads * a.kv.Size
	if a.Key == (Value{}) {
		a.Query, a.Key, a.Value = d.separate(a.Query, width, a.kv.width())
	}
	a.Query, a.Key = d.libraryRotate(a.Query, d.rotaryRows, a.Cos, a.Sin, width), d.libraryRotate(a.Key, d.rotaryRows, a.Cos, a.Sin, a.kv.width())
	a.Cos, a.Sin = Value{}, Value{}
	return a
}

// widePlaces are indices as ONNX Runtime's ScatterND and RotaryEmbedding take them.
func (b *Builder) widePlaces(indices Value) Value {
	return b.op("Cast", []Value{b.Reshape(indices, -1, 1)}, intAttribute("to", int(onnxpb.DataType_INT64)))
}

// libraryRotate has each token pass for a sequence, since the operator takes none that is longer than its tables.
func (b *Builder) libraryRotate(x, places, cos, sin Value, width int) Value {
	return b.Reshape(b.opOf(contribDomain, "RotaryEmbedding", []Value{b.Reshape(x, -1, 1, width), places, cos, sin}), -1, width)
}
