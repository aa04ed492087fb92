package huggingface

import v2 "github.com/ortserve/ortserve/v2"

const (
	// sequencesPerText bounds how far windows and candidate labels may multiply
	// the most texts that a request may have.
	sequencesPerText = 16
	// fewSequences take little memory, however short the queue is.
	fewSequences = 256
)

// tally counts a call's windows or hypotheses before they are made. A short
// request can ask for hundreds of megabytes of them, and the queue would refuse
// it only afterwards. So a model makes more than fill its queue for one call at a time.
type tally struct {
	model     *encoderModel
	sequences int
	isLarge   bool
}

func (t *tally) add(sequences int) error {
	m := t.model
	if t.sequences += sequences; t.sequences > m.maxSequences {
		return v2.Errorf(v2.Invalid, "the request needs %d runs of the model, which exceeds the limit of %d (%d times --max-texts); split it",
			t.sequences, m.maxSequences, sequencesPerText)
	}
	if t.isLarge || t.sequences <= max(m.maxQueue, fewSequences) {
		return nil
	}
	if t.isLarge = m.hasLargeCall.CompareAndSwap(false, true); !t.isLarge {
		return v2.Errorf(v2.Overloaded, "the model is overloaded: the request's %d runs pass the limit of %d (--max-queue), "+
			"and another such request is under way; split it or retry shortly", t.sequences, m.maxQueue)
	}
	return nil
}

// end follows the call's last use of its sequences.
func (t *tally) end() {
	if t.isLarge {
		t.model.hasLargeCall.Store(false)
	}
}
