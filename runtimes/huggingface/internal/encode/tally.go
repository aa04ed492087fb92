package encode

import (
	"context"

	"github.com/ortserve/ortserve/codecs"
	v2 "github.com/ortserve/ortserve/v2"
)

const (
	// sequencesPerText bounds how far windows and candidate labels may multiply
	// the most texts that a request may have.
	sequencesPerText = 16
	// queuedTokenCost is a token's id and type, and windowTokenCost also its place in its text.
	queuedTokenCost = 8
	windowTokenCost = 40
)

// tally counts a call's windows or hypotheses before they are made, since a
// short request can ask for hundreds of megabytes of them.
type tally struct {
	limit, sequences int
}

func (t *tally) add(sequences int) error {
	if t.sequences += sequences; t.sequences > t.limit {
		return codecs.Invalid("the request needs %d runs of the model, which exceeds the limit of %d (%d times --max-texts); split it",
			t.sequences, t.limit, sequencesPerText)
	}
	return nil
}

// chargeRuns charges the request for windows or hypotheses as it makes them.
func chargeRuns(ctx context.Context, bytes int) error {
	return v2.ChargeReply(ctx, int64(bytes), "send fewer or shorter texts, or ask for fewer windows (stride, doc_stride) or candidate_labels")
}
