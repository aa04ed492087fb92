package tasks

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

// Token is one token of a text, with its probability for each label.
type Token struct {
	// Piece is the vocabulary's spelling.
	Piece             string
	Index, Start, End int
	// Continues says that the token is not the first of its word.
	Continues bool
	Scores    []float32
}

// Tagger finds the entities among labelled tokens.
type Tagger struct {
	Labels []string
	// Join turns pieces into text.
	Join        func(pieces []string) string
	Aggregation Aggregation
	Ignored     []string
}

// Entities reads the tokens of one window.
func (t Tagger) Entities(tokens []Token) []Entity {
	var entities []Entity
	switch t.Aggregation {
	case "", AggregateNone:
		for _, token := range tokens {
			entity := t.label(token.Scores, token.Piece, token.Start, token.End)
			entity.Index = &token.Index
			entities = append(entities, entity)
		}
	case AggregateSimple:
		for _, token := range tokens {
			entities = append(entities, t.label(token.Scores, token.Piece, token.Start, token.End))
		}
		entities = t.group(entities)
	default:
		for _, word := range runs(tokens, func(_, next Token) bool { return next.Continues }) {
			entities = append(entities, t.labelWord(word))
		}
		entities = t.group(entities)
	}
	return slices.DeleteFunc(entities, func(e Entity) bool {
		// A model that overflowed must not pass for one that found nothing.
		return slices.Contains(t.Ignored, cmp.Or(e.Label, e.Group)) && !math.IsNaN(float64(e.Score))
	})
}

func (t Tagger) label(scores []float32, word string, start, end int) Entity {
	best := argmax(scores)
	return Entity{Label: t.Labels[best], Score: scores[best], Word: word, Start: start, End: end}
}

func (t Tagger) labelWord(word []Token) Entity {
	scores := word[0].Scores
	switch t.Aggregation {
	case AggregateMax:
		scores = slices.MaxFunc(word, func(a, b Token) int { return cmp.Compare(slices.Max(a.Scores), slices.Max(b.Scores)) }).Scores
	case AggregateAverage:
		scores = make([]float32, len(scores))
		for _, token := range word {
			for i, score := range token.Scores {
				scores[i] += score / float32(len(word))
			}
		}
	}
	var pieces []string
	for _, token := range word {
		pieces = append(pieces, token.Piece)
	}
	return t.label(scores, t.Join(pieces), word[0].Start, word[len(word)-1].End)
}

// group joins neighbours of one type, up to the next that is tagged B-.
func (t Tagger) group(entities []Entity) (groups []Entity) {
	continues := func(last, next Entity) bool {
		return typeOf(last.Label) == typeOf(next.Label) && !strings.HasPrefix(next.Label, "B-")
	}
	for _, run := range runs(entities, continues) {
		group := Entity{Group: run[0].Label, Start: run[0].Start, End: run[len(run)-1].End}
		// Unlike typeOf, transformers drops any prefix here.
		if _, name, found := strings.Cut(group.Group, "-"); found {
			group.Group = name
		}
		var words []string
		for _, entity := range run {
			words, group.Score = append(words, entity.Word), group.Score+entity.Score
		}
		group.Word, group.Score = t.Join(words), group.Score/float32(len(run))
		groups = append(groups, group)
	}
	return groups
}

func typeOf(label string) string {
	if strings.HasPrefix(label, "B-") || strings.HasPrefix(label, "I-") {
		return label[2:]
	}
	return label
}

// runs cuts items wherever one does not continue the one before.
func runs[T any](items []T, continues func(last, next T) bool) (all [][]T) {
	start := 0
	for end := 1; end <= len(items); end++ {
		if end == len(items) || !continues(items[end-1], items[end]) {
			all, start = append(all, items[start:end]), end
		}
	}
	return all
}

// DropOverlaps merges what overlapping windows found. Of two entities that
// overlap it keeps the longer, or else the likelier.
func DropOverlaps(entities []Entity) (kept []Entity) {
	slices.SortStableFunc(entities, func(a, b Entity) int { return a.Start - b.Start })
	for _, entity := range entities {
		if len(kept) == 0 || entity.Start >= kept[len(kept)-1].End {
			kept = append(kept, entity)
			continue
		}
		last := &kept[len(kept)-1]
		if cmp.Or(cmp.Compare(entity.End-entity.Start, last.End-last.Start), cmp.Compare(entity.Score, last.Score)) > 0 {
			*last = entity
		}
	}
	return kept
}
