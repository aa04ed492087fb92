package pipeline

// tokenBytes is what a tokenizer takes for each of its tokens, with the garbage
// that Go lets grow beside it.
const tokenBytes = 300

// WorkingBytes estimates what no budget is charged for: a run of so many tokens,
// which gives so many outputs, and on the CPU the tokenizer.
func (l *Loader) WorkingBytes(tokens, outputs int) int64 {
	width := l.Source.Number(0, "hidden_size", "n_embd", "d_model", "dim")
	inner := l.Source.Number(4*width, "intermediate_size", "n_inner", "d_ff", "hidden_dim", "encoder_ffn_dim")
	// Layers take turns in the same buffers: two for the feed-forward part, and a few for states.
	bytes := int64(tokens)*int64(2*inner+6*width+l.expertValues(width))*int64(l.Target.Float.Size()) + 4*int64(outputs)
	if !l.Device.CUDA && l.Source.Tokenizer != nil {
		bytes += int64(l.Source.Tokenizer.VocabSize()) * tokenBytes
	}
	return bytes
}

// expertValues counts what a token takes in a mixture of experts: a few rows for each that it goes to.
func (l *Loader) expertValues(width int) int {
	inner, picks := l.Source.Number(0, "moe_intermediate_size"), l.Source.Number(0, "num_experts_per_tok", "top_k_experts")
	isGemma := l.Source.Number(0, "top_k_experts") > 0
	if l.Target.PlainExperts || l.Device.CUDA && isGemma { // Then it goes to every expert.
		return 3 * inner * l.Source.Experts()
	}
	return picks * (2*width + 2*inner)
}
