package graph

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// sitesFile lists a graph's sites. A graph that has none lacks it.
const sitesFile = "sites.json"

// Site is a product of a decoder's to which each row's adapter may add an update.
type Site struct {
	// Columns counts its sums. Ours count as they lie in their panels, before any gate.
	Inputs, Columns int
	Stretches       []Stretch
}

// Stretch says that Count columns, from Column on, are a checkpoint's outputs from its Origin on.
type Stretch struct {
	weights.Origin
	Column, Count int
}

// Adapts reports whether the graph has sites.
func (s DecoderShape) Adapts() bool { return s.SourceContext == 0 }

// adaptable is the state of a graph whose products are sites.
type adaptable struct {
	sites []Site
	// isNarrowed is set once the rows are only those that need logits.
	isNarrowed bool
	// stacked has the sites of a graph without our operators, by their last nodes. All have the type float.
	stacked map[*onnxpb.Node]stackedSite
	float   onnxpb.DataType
}

// add makes a product a site, and reports true, if any of its outputs is the checkpoint's.
func (a *adaptable) add(weight weights.Tensor, columns int) bool {
	site := Site{Inputs: weight.Shape()[1], Columns: columns}
	var next Stretch
	for column := range weight.Shape()[0] {
		origin := weights.OriginOf(weight, column)
		if origin.Name == "" {
			continue
		}
		if next != (Stretch{Origin: origin, Column: column}) {
			site.Stretches = append(site.Stretches, Stretch{Origin: origin, Column: column})
		}
		site.Stretches[len(site.Stretches)-1].Count++
		next = Stretch{Origin: origin, Column: column + 1}
		next.Output++
	}
	if len(site.Stretches) > 0 {
		a.sites = append(a.sites, site)
	}
	return len(site.Stretches) > 0
}

// updates is what the rows' adapters add to a layer's sums. It is omitted unless the layer is a site.
func (b *Builder) updates(x Value, weight weights.Tensor) Value {
	columns := parts(weight.Shape()[0], panelWidth) * panelWidth
	if b.adaptable == nil || !b.adaptable.add(weight, columns) {
		return Value{}
	}
	narrowed := 0
	if b.adaptable.isNarrowed {
		narrowed = 1
	}
	return b.opOf(kernelDomain, "LowRank", []Value{x},
		intAttribute("offset", len(b.adaptable.sites)-1), intAttribute("outputs", columns), intAttribute("narrowed", narrowed))
}

// OriginOf implements [weights.Traceable].
func (h halfPanels) OriginOf(row int) weights.Origin {
	turn := row / halfPanel
	if row = turn/2*halfPanel + row%halfPanel; row < h[0].Shape()[0] {
		return weights.OriginOf(h[turn%2], row)
	}
	return weights.Origin{}
}

func (b *Builder) writeSites(dir string) error {
	if b.adaptable == nil || len(b.adaptable.sites) == 0 {
		return nil
	}
	data, err := json.Marshal(b.adaptable.sites)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, sitesFile), data, 0o666)
}

// ReadSites lists those of the graph in dir, by their numbers.
func ReadSites(dir string) (sites []Site, _ error) {
	data, err := os.ReadFile(filepath.Join(dir, sitesFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	err = json.Unmarshal(data, &sites)
	return sites, err
}
