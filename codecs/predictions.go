package codecs

// PredictionForm is how a model words the predictions of KServe's Hugging Face
// runtime. The zero value gives the likeliest label's index, or token, and only
// to a request that asks for predictions.
type PredictionForm struct {
	// ByDefault makes them the reply to a V2 request that names no outputs.
	ByDefault bool
	// Probabilities and Logits each give a score for every label or token.
	Probabilities, Logits bool
	// Offsets adds the characters that each labelled token covers.
	Offsets bool
}

// Head is what a model's last layer gave for one text.
type Head struct {
	// Logits has a row for the text, for each of its tokens, or for each of its masks.
	Logits [][]float32
	// Offsets has each labelled token's start and end, in characters.
	Offsets [][2]int
	// Filled is the text of the masks' likeliest tokens.
	Filled string
}
