package codecs

// Transcript is the text of one recording, or its translation. Times are in seconds.
type Transcript struct {
	// Text starts with a space, if the model wrote one.
	Text string
	// Language is the spoken one's English name, in lower case.
	Language string
	Duration float64
	// Segments are there only under return_timestamps, and then not nil.
	Segments []Segment
	// The counts are over all of the recording's windows.
	PromptTokens, GeneratedTokens int
}

// Segment is a stretch of a [Transcript].
type Segment struct {
	Start, End float64
	Text       string
	Tokens     []int32

	// The rest is of the window that the segment is from. Seek is its first frame.
	Seek                                                               int
	Temperature, AverageLogprob, CompressionRatio, NoSpeechProbability float64
}
