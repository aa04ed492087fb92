package keys

import (
	"fmt"
	"slices"
)

// Library is the release of a Python library that the tables were checked against.
type Library struct{ name, version string }

// A test holds these equal to the pins in .ci/requirements/reference.txt.
var (
	Transformers         = Library{"transformers", "5.27.1"}
	SentenceTransformers = Library{"sentence-transformers", "6.3.0"}
	PEFT                 = Library{"peft", "0.22.0"}
)

// Writer is the release that saved a file. The zero value is an unknown one.
type Writer struct {
	library Library
	version string
}

// At is the writer that a file records, as in its transformers_version.
func (l Library) At(version any) Writer {
	text, _ := version.(string)
	return Writer{l, text}
}

// isNewer passes over patch releases, which add no keys.
func (w Writer) isNewer() bool {
	return slices.Compare(majorMinor(w.version), majorMinor(w.library.version)) > 0
}

// majorMinor is zero for what is not a version.
func majorMinor(version string) []int {
	var major, minor int
	_, _ = fmt.Sscanf(version, "%d.%d", &major, &minor)
	return []int{major, minor}
}
