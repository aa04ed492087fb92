// Package fastpath keeps track of the faster ways to run a model on a GPU. Each has
// a plain way beside it, which serves when the operator says so or a check fails.
package fastpath

import (
	"fmt"
	"slices"
	"strings"
)

// Path is a fast path, by the name that flags, logs and metrics give it.
type Path string

// The fast paths.
const (
	Graphs          Path = "cuda_graphs"
	Picks           Path = "device_picks"
	PagedAttention  Path = "paged_attention"
	FusedProducts   Path = "fused_products"
	PackedAttention Path = "packed_attention"
	FusedExperts    Path = "fused_experts"
)

var all = List{Graphs, Picks, PagedAttention, FusedProducts, PackedAttention, FusedExperts}

// costs say what a model does without each path.
var costs = map[Path]string{
	Graphs:          "the host launches every kernel of every step",
	Picks:           "every row's logits come back to the host at each step",
	PagedAttention:  "each step copies its rows' keys out of the cache, and prompts run one at a time",
	FusedProducts:   "a large batch expands each matrix of weights before it multiplies",
	PackedAttention: "attention pads each text to the longest of its batch",
	FusedExperts:    "every step reads every expert, and computes it for every token",
}

// List is some of the paths. It is the value of a flag.
type List []Path

// Set reads names with commas between them, or "all", or "none".
func (l *List) Set(text string) error {
	var paths List
	for name := range strings.SplitSeq(text, ",") {
		switch path := Path(strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "-", "_")); {
		case path == "all":
			paths = append(paths, all...)
		case slices.Contains(all, path):
			paths = append(paths, path)
		case path != "none" && path != "":
			return fmt.Errorf("must be all, none, or some of %s", all.join(", "))
		}
	}
	*l = paths
	return nil
}

func (l *List) String() string { return l.join(",") }

// Type names the value in a flag's help.
func (*List) Type() string { return "list" }

func (l *List) join(separator string) string {
	names := make([]string, len(*l))
	for i, path := range *l {
		names[i] = string(path)
	}
	return strings.Join(names, separator)
}
