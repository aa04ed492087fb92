package huggingface

import v2 "github.com/ortserve/ortserve/v2"

// DefaultMaxTextBytes is [Options.MaxTextBytes] when that is zero.
const DefaultMaxTextBytes = 2 << 20

// checkTextSize comes before tokenizing, which cannot be interrupted and takes
// many times a text's size in memory.
func checkTextSize(limit int64, texts ...string) error {
	for _, text := range texts {
		if int64(len(text)) > limit {
			return v2.Errorf(v2.Invalid, "a text of %d bytes exceeds the limit of %d (--max-text-bytes); shorten it", len(text), limit)
		}
	}
	return nil
}
