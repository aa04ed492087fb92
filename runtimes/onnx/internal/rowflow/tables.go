package rowflow

import (
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// table is the number of rows of a matrix. These operators take a vector for one row.
func table(s *step, i int) size {
	shape := s.shape(i)
	stopIf(len(shape) != 2, mixesRows)
	across(shape[1])
	return shape[0]
}

// listed counts the entries of whichever attributes the node has.
func listed(s *step, names ...string) size {
	count := 0
	for _, name := range names {
		count += len(s.attribute(name).GetInts()) + len(s.attribute(name).GetStrings())
	}
	return exactly(int64(count))
}

func classifier(s *step) []value {
	rows, scores := table(s, 0), listed(s, "classlabels_ints", "classlabels_int64s", "classlabels_strings")
	if s.node.GetOpType() == "SVMClassifier" && s.attribute("prob_a") == nil && scores.n > 2 {
		scores = size{} // There may be one for each pair of classes.
	}
	return []value{shaped(rows), shaped(rows, scores)}
}

func regressor(s *step) []value {
	return only(table(s, 0), exactly(s.integer("targets", s.integer("n_targets", 1))))
}

// eachFeature may have a number for each place along the second axis, or along a vector's only one.
func eachFeature(s *step) []value {
	shape := s.shape(0)
	if slices.ContainsFunc(s.node.Attribute, func(a *onnxpb.Attribute) bool { return len(a.GetFloats())+len(a.GetInts()) > 1 }) {
		across(shape[min(1, len(shape)-1):]...)
	}
	return only(shape...)
}

func distances(s *step) []value { return only(table(s, 0), table(s, 1)) }

func joinFeatures(s *step) []value {
	rows := table(s, 0)
	for i := range s.node.Input {
		matched(rows, table(s, i))
	}
	return only(rows, size{})
}

func encodeCategories(s *step) []value {
	return only(append(s.shape(0), listed(s, "cats_int64s", "cats_strings"))...)
}

// extractFeatures reads its indices as one flat list.
func extractFeatures(s *step) []value {
	shape, indices := s.shape(0), s.take(1, useRows)
	stopIf(indices.rowAxis() > 0, notKnown)
	if len(shape) == 1 {
		shape = slices.Insert(shape, 0, one)
	}
	return only(withLast(shape, product(indices.shape...))...)
}

func normalizeStrings(s *step) []value {
	stopIf(listed(s, "stopwords").n > 0, dropsRows)
	return only(s.shape(0)...)
}

func tokenize(s *step) []value {
	// With several texts in a row, the padding of one would lie before the next.
	shape := images(s)
	stopIf(product(shape[1:]...) != one, readsPadding)
	tokens := shaped(append(shape, size{})...)
	if tokens.hasRows() {
		tokens.padding = new(string(s.attribute("pad_value").GetS()))
	}
	return []value{tokens}
}

// countTokens passes over padding, unless that is among its words.
func countTokens(s *step) []value {
	padding := s.take(0, usePadding).padding
	isPadding := func(word []byte) bool { return padding != nil && string(word) == *padding }
	stopIf(slices.ContainsFunc(s.attribute("pool_strings").GetStrings(), isPadding), readsPadding)
	return only(table(s, 0), exactly(slices.Max(s.attribute("ngram_indexes").GetInts())+1))
}
