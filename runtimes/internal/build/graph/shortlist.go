package graph

import "github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"

// ShortlistFile is a decoder's graph with three more outputs, which sum each row of
// logits up in few enough bytes to fetch from a GPU at every step. Only a target
// without our own operators has one. It shares [DataFile] with the plain graph.
const ShortlistFile = "shortlist.onnx"

// These are its outputs.
const (
	// OutputBestLogits is float32 [wanted, [DecoderShape.Shortlist]], from the highest.
	OutputBestLogits = "best_logits"
	// OutputBestTokens is int32, and says whose they are.
	OutputBestTokens = "best_tokens"
	// OutputMass is float32 [wanted, 1]: the sum of exp(logit - highest) over the
	// whole vocabulary. It is NaN if any logit is NaN or positive infinity.
	OutputMass = "mass"
)

// Shortlist is how many tokens [ShortlistFile] gives for a row. That covers the usual
// values of top_k, which reach 64, and the ties that 16-bit logits have there.
func (s DecoderShape) Shortlist() int { return min(80, s.Vocabulary) }

// shortlist never indexes by a token, since those of a row with a NaN could be anything.
func (d *Decoder) shortlist() {
	logits, best, tokens := Value{OutputLogits}, d.newValue("best"), d.newValue("tokens")
	d.node("", "TopK", []Value{logits, d.ints(d.shape.Shortlist())}, []Value{best, tokens})
	highest := d.op("Slice", []Value{best, d.ints(0), d.ints(1), d.ints(1)})
	mass := d.op("ReduceSum", []Value{d.op("Exp", []Value{d.op("Sub", []Value{logits, highest})}), d.ints(1)})
	narrow := d.op("Cast", []Value{tokens}, intAttribute("to", int(onnxpb.DataType_INT32)))
	d.Output(OutputBestLogits, best, onnxpb.DataType_FLOAT, "wanted", d.shape.Shortlist())
	d.Output(OutputBestTokens, narrow, onnxpb.DataType_INT32, "wanted", d.shape.Shortlist())
	d.Output(OutputMass, mass, onnxpb.DataType_FLOAT, "wanted", 1)
}
