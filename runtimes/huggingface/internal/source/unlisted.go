package source

import (
	"github.com/ortserve/ortserve/runtimes"
)

// partialFiles may hold only a part of a model, as a Hub cache does offline
// when another client filled it.
type partialFiles interface {
	// CheckListed fails if the model may have a file that List lacks.
	CheckListed(name string) error
}

// CheckListed fails unless an optional file is either at hand or known not to
// exist. It is for the files that would change the model's answers.
func CheckListed(files runtimes.Files, name string) error {
	if partial, isPartial := files.(partialFiles); isPartial {
		return partial.CheckListed(name)
	}
	return nil
}
