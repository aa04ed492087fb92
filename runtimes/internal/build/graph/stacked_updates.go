package graph

import (
	"fmt"
	"path/filepath"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// Without our operators, updates cost launches even where no row has an adapter. So they
// are in graphs of their own, which share [DataFile] with the plain ones. Each site takes the
// ranks of several adapters as one stack, and a row keeps only its own of the first product.

// InputAdapters is int32 [tokens]: the number of each token's adapter.
const InputAdapters = "adapters"

// Adapted names the file that has a decoder's graph with its updates.
func Adapted(file string) string { return "adapted." + file }

// StackNames are a site's inputs. owners is int32 [ranks], with the number of each rank's
// adapter. down is [ranks, inputs] and up is [ranks, columns], in the target's float type.
func StackNames(site int) (owners, down, up string) {
	return fmt.Sprint("owners.", site), fmt.Sprint("down.", site), fmt.Sprint("up.", site)
}

// AppendFloats appends values in the target's float type.
func (t Target) AppendFloats(out []byte, values []float32) ([]byte, error) {
	return appendFloats(out, values, t.Float)
}

// stackedSite is where a [Site] lies in the plain graph.
type stackedSite struct {
	number     int
	x          Value
	isNarrowed bool
}

// markSite notes a dense layer, whose last node has just been added.
func (b *Builder) markSite(x Value, layer Linear) {
	// A part in float32 has no site, so an adapter that changes it is merged.
	if a := b.adaptable; a != nil && b.Float == a.float && a.add(layer.Weight, layer.Weight.Shape()[0]) {
		a.stacked[b.graph.Node[len(b.graph.Node)-1]] = stackedSite{len(a.sites) - 1, x, a.isNarrowed}
	}
}

// saveAdapted leaves the graph as it is.
func (b *Builder) saveAdapted(dir, file string) error {
	if b.adaptable == nil || len(b.adaptable.stacked) == 0 {
		return nil
	}
	plain := b.graph
	defer func() { b.graph = plain }()
	b.graph = &onnxpb.Graph{Name: plain.Name, Input: slices.Clone(plain.Input), Output: plain.Output, Initializer: slices.Clone(plain.Initializer)}
	adapters := map[bool]Value{false: b.Reshape(b.indexInput(InputAdapters, "tokens"), -1, 1)}
	adapters[true] = b.op("Gather", []Value{adapters[false], {InputWanted}})
	zero := b.inline(b.Float, []int{1}, make([]byte, b.Float.Size()))
	for _, node := range plain.Node {
		at, isSite := b.adaptable.stacked[node]
		if !isSite {
			b.graph.Node = append(b.graph.Node, node)
			continue
		}
		product, sums := proto.CloneOf(node), b.newValue("sums")
		product.Output[0] = sums.name
		b.graph.Node = append(b.graph.Node, product)

		site, ranks := b.adaptable.sites[at.number], fmt.Sprint("ranks.", at.number)
		owners, down, up := StackNames(at.number)
		narrow := b.gemm(at.x, b.Input(down, b.Float, ranks, site.Inputs), Value{})
		// A product with zero would pass on another adapter's overflow.
		own := b.op("Where", []Value{b.op("Equal", []Value{adapters[at.isNarrowed], b.indexInput(owners, ranks)}), narrow, zero})
		b.op("Gemm", []Value{own, b.Input(up, b.Float, ranks, site.Columns), sums})
		b.graph.Node[len(b.graph.Node)-1].Output[0] = node.Output[0]
	}
	return b.save(filepath.Join(dir, Adapted(file)))
}
