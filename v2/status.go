package v2

// StatusError is an error with an exact HTTP status, such as a model's handler
// chooses. Every HTTP API answers with that status rather than its own. Its
// kind, and so its gRPC code, is that of [KindOfHTTPStatus], but 401 is
// UNAUTHENTICATED.
type StatusError struct {
	Status  int
	Message string
}

func (e *StatusError) Error() string { return e.Message }

// Unwrap gives the error its kind.
func (e *StatusError) Unwrap() error { return Errorf(KindOfHTTPStatus(e.Status), "%s", e.Message) }

// DetailedError adds members to the JSON in which REST reports an error, for a
// proxy that would not pass the message on.
type DetailedError struct {
	Err error
	// Members hold the types that [Parameters] do.
	Members map[string]any
}

func (e *DetailedError) Error() string { return e.Err.Error() }

func (e *DetailedError) Unwrap() error { return e.Err }
