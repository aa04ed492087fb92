package codecs

// ContextError refuses a request that has more tokens than its model can take.
// Each API words it so that its clients know to shorten their input.
type ContextError struct {
	// Limit is in tokens.
	Limit int
	// Message gives the counts and the way out.
	Message string
	// Crowded says that Limit is below the model's own, for want of the memory
	// that other models hold.
	Crowded bool
}

func (e *ContextError) Error() string { return e.Message }
