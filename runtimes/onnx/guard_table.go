package onnx

import "strings"

// guards has, for each operator whose kernel ends the process on some tensors,
// what must hold before it runs. conformance/operators finds these. Numbers
// that come first are positions among the operator's inputs.
var guards = map[string]func(*checks){
	"AffineGrid":            func(c *checks) { c.rank(1, 1) },
	"Attention":             guardAttention,
	"Concat":                (*checks).equalRanks,
	"ConcatFromSequence":    (*checks).equalRanksInSequence,
	"Conv":                  func(c *checks) { c.leastRank(1, 3); c.filled(1) },
	"ConvInteger":           func(c *checks) { c.leastRank(0, 3); c.leastRank(1, 3); c.filled(1) },
	"ConvTranspose":         func(c *checks) { c.filledFrom(0, 2) },
	"DFT":                   guardDFT,
	"Dropout":               func(c *checks) { c.filled(1, 2) },
	"DynamicQuantizeLSTM":   guardRecurrent,
	"Einsum":                guardEinsum,
	"FeatureVectorizer":     func(c *checks) { c.filled(0) },
	"GRU":                   guardRecurrent,
	"GridSample":            func(c *checks) { c.leastRank(0, 3) },
	"InstanceNormalization": func(c *checks) { c.filledFrom(0, 2) },
	"LSTM":                  guardRecurrent,
	"Loop":                  func(c *checks) { c.filled(0, 1) },
	"MaxRoiPool":            func(c *checks) { c.rank(0, 4); c.rank(1, 2) },
	"Multinomial":           func(c *checks) { c.rank(0, 2) },
	"QLinearConv":           func(c *checks) { c.leastRank(0, 3); c.leastRank(3, 3); c.filled(3) },
	"QuantizeLinear":        func(c *checks) { c.filled(1) },
	"RNN":                   guardRecurrent,
	"Resize":                guardScales,
	"ReverseSequence":       func(c *checks) { c.leastRank(0, 2) },
	"RoiAlign":              func(c *checks) { c.rank(0, 4); c.rank(1, 2); c.rank(2, 1); c.filledFrom(0, 2) },
	"STFT":                  func(c *checks) { c.leastRank(0, 2); c.rank(2, 1); c.filled(2); c.notZero(1, 3) },
	"SequenceAt":            func(c *checks) { c.filled(1) },
	"SequenceErase":         func(c *checks) { c.filled(1) },
	"SequenceInsert":        func(c *checks) { c.filled(2) },
	"TopK":                  func(c *checks) { c.filledUnlessZero(0, 1) },
	"TreeEnsemble":          func(c *checks) { c.rank(0, 2) },
	"Unique":                guardUnique,
	"Upsample":              guardScales,
}

func guardRecurrent(c *checks) {
	c.rank(0, 3)
	c.filled(0)
}

func guardAttention(c *checks) {
	if c.node.GetDomain() == "com.microsoft" {
		return // Another operator of the same name.
	}
	c.filledFrom(1, 1)
	c.rank(4, 4)
	c.rank(5, 4)
}

func guardDFT(c *checks) {
	c.leastRank(0, 2)
	c.filledFrom(0, 1)
	c.filled(1, 2)
	set := map[string]int64{"axis": 1}
	if c.version >= 20 {
		set["axis"] = -2
	}
	for _, attribute := range c.node.Attribute {
		set[attribute.GetName()] = attribute.GetI()
	}
	// One frequency makes a signal of no length, on which the kernel never ends.
	if set["inverse"] == 1 && set["onesided"] == 1 && c.input(1) == "" {
		c.longerThanOne(0, 2, int(set["axis"]))
	}
}

func guardEinsum(c *checks) {
	for _, attribute := range c.node.Attribute {
		terms, _, _ := strings.Cut(strings.ReplaceAll(string(attribute.S), " ", ""), "->")
		if terms == "" {
			continue // A function's caller may give the equation.
		}
		for input, term := range strings.Split(terms, ",") {
			if letters := strings.ReplaceAll(term, ".", ""); letters == term {
				c.rank(input, len(letters))
			} else if letters != "" {
				c.leastRank(input, len(letters))
			}
		}
	}
}

func guardUnique(c *checks) {
	for _, attribute := range c.node.Attribute {
		if attribute.GetName() == "axis" && attribute.GetI() != -1 {
			c.filledFrom(0, int(attribute.GetI())+1)
		}
	}
}

// The scales came second until Resize took a region of interest there.
func guardScales(c *checks) { c.oneForEachAxis(min(2, len(c.node.Input)-1), 0) }
