package encode

import (
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/encode/tasks"
	"github.com/ortserve/ortserve/runtimes/internal/memory"
)

const (
	// heldValueCost is a number that the model gives, and vectorValueCost one
	// that goes into a reply as JSON.
	heldValueCost   = 4
	vectorValueCost = 40
	// featureValueCost is higher, since V2's reply has each state twice.
	featureValueCost = 80
	// itemCost is a label, an entity, an answer or a candidate, beside its texts.
	itemCost = 512
	// scoreCost is a label that is scored, whether or not it is listed.
	scoreCost = 32
)

// replyCost is the most memory that a call's reply can take, and how to ask for less.
type replyCost struct {
	bytes  int64
	advice string
}

const sendFewerTexts = "send fewer texts"

func dearestText(texts []string) (cost int64) {
	for _, text := range texts {
		cost = max(cost, memory.TextCost(text))
	}
	return cost
}

func classificationCost(call tasks.ClassifyCall, labels []string) replyCost {
	listed := len(labels)
	if call.TopK > 0 {
		listed = min(listed, call.TopK)
	}
	each := int64(len(labels))*scoreCost + int64(listed)*(itemCost+dearestText(labels))
	return replyCost{int64(len(call.Texts)) * each, "lower top_k, " + sendFewerTexts}
}

// zeroShotCost has each text, and every label once for each.
func zeroShotCost(call tasks.ZeroShotCall) replyCost {
	var cost int64
	for _, label := range call.Labels {
		cost += int64(len(call.Texts)) * (itemCost + memory.TextCost(label))
	}
	for _, text := range call.Texts {
		cost += memory.TextCost(text)
	}
	return replyCost{cost, "send fewer or shorter candidate_labels, " + sendFewerTexts}
}

// entitiesCost takes every token for an entity.
func entitiesCost(texts, labels []string, windows [][]window) replyCost {
	var cost int64
	each := itemCost + dearestText(labels)
	for i, ofText := range windows {
		cost += memory.TextCost(texts[i])
		for _, w := range ofText {
			cost += int64(len(w.IDs)) * each
		}
	}
	return replyCost{cost, "send fewer or shorter texts"}
}

// answersCost has each question's answers, and the candidates of one question at a time.
func answersCost(call tasks.AnswerCall, windows [][]window) replyCost {
	var answers, candidates int64
	for i, ofText := range windows {
		var dearest, ofQuestion int64
		for _, w := range ofText {
			longest := longestAnswer(w, call.Pairs[i].Second, call.MaxAnswerTokens)
			dearest = max(dearest, memory.TextCost(longest))
			ofQuestion += int64(call.Candidates()) * int64(itemCost/2+2*len(longest))
		}
		answers, candidates = answers+int64(call.TopK)*(itemCost+dearest), max(candidates, ofQuestion)
	}
	return replyCost{answers + candidates, "lower top_k or max_answer_len, send fewer questions"}
}

// longestAnswer is the longest part of context that so many tokens cover, once widened to whole words.
func longestAnswer(w window, context string, tokens int) (longest string) {
	inContext := func(i int) bool { return i < len(w.IDs) && w.SequenceIDs[i] == 1 }
	first := max(slices.Index(w.SequenceIDs, 1), 0)
	for i, last := first, first; inContext(i); i++ {
		if w.WordIDs[i] != w.WordIDs[first] {
			first = i
		}
		for inContext(last+1) && (last+1-i < tokens || w.WordIDs[last+1] == w.WordIDs[last]) {
			last++
		}
		if start, end := w.Offsets[first].Start, w.Offsets[last].End; end-start > len(longest) {
			longest = context[start:end]
		}
	}
	return longest
}
