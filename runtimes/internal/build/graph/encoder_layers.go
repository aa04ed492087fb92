package graph

// wholeTexts stands in for a decoder's cache, where each text is read in one run.
type wholeTexts struct {
	*Encoder
	causal bool
}

// AsDecoder lets a decoder's layers be built into this graph. Those that have a window take
// [EncoderShape.Window]. Unless it is causal, a token also sees those that follow it.
func (e *Encoder) AsDecoder(shape DecoderShape, causal bool) *Decoder {
	return &Decoder{Builder: e.Builder, Tokens: e.Tokens, Positions: e.Positions, shape: shape, whole: &wholeTexts{e, causal}}
}

func (t wholeTexts) attend(a Attention) Value {
	return t.Attend(SequenceAttention{
		Query: a.Query, Key: a.Key, Value: a.Value, Cos: a.Cos, Sin: a.Sin,
		Heads: a.Heads, KVHeads: a.kv.Count, Width: a.Heads * a.kv.Size, Scale: a.Scale,
		Causal: t.causal, Local: a.Window > 0 && t.shape.Window > 0,
	})
}
