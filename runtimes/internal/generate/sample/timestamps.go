package sample

// Timestamps are Whisper's rules for the tokens that tell times. A text starts with
// one. They come in pairs, except before the end, and never go back.
type Timestamps struct {
	// First is that of time 0, and all above it are later ones. The token
	// below it asks for no times, and those below End are text.
	First, End int32
	// LatestStart is the last that a text may start with.
	LatestStart int32
}

// times is what those rules need to know of a text.
type times struct {
	// earliest is the least that the next may be, or 0 if there has been none.
	earliest int32
	// opened says that the last token started a stretch of text, and closed that it ended one.
	opened, closed bool
}

func (t times) after(token int32, rules *Timestamps) times {
	switch {
	case token < rules.First:
		return times{earliest: t.earliest}
	case t.earliest == 0 || t.opened || t.closed:
		return times{earliest: token + 1, opened: true}
	default:
		return times{earliest: token, closed: true}
	}
}

func (t times) restrict(logits []float32, rules *Timestamps) {
	others, stamps := logits[:rules.First], logits[rules.First:]
	ruleOutAll(logits[rules.First-1 : max(t.earliest, rules.First)])
	switch {
	case t.earliest == 0:
		ruleOutAll(others)
		ruleOutAll(logits[min(int(rules.LatestStart)+1, len(logits)):])
	case t.opened:
		ruleOutAll(stamps)
	case t.closed:
		ruleOutAll(logits[:rules.End])
	}
	// One must come if they are likelier together than any other token.
	if nextAbove(others, 0, LogSumExp(stamps)) == len(others) {
		ruleOutAll(others)
	}
}
