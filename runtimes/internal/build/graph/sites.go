package graph

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
)

// sitesFile lists a graph's sites. A graph that has none lacks it.
const sitesFile = "sites.json"

// Site is a product of a decoder's to which each row's adapter may add an update.
type Site struct {
	// Columns counts its sums as they lie in its panels, before any gate.
	Inputs, Columns int
	Stretches       []Stretch
}

// Stretch says that Count columns, from Column on, are a checkpoint's outputs from its Origin on.
type Stretch struct {
	weights.Origin
	Column, Count int
}

// Adapts reports whether the graph has sites.
func (s DecoderShape) Adapts(t Target) bool { return t.Kernels && s.SourceContext == 0 }

// adaptable is the state of a graph whose products are sites.
type adaptable struct {
	sites []Site
	// isNarrowed is set once the rows are only those that need logits.
	isNarrowed bool
}

// updates is what the rows' adapters add to a layer's sums. It is omitted unless the layer is a site.
func (b *Builder) updates(x Value, weight weights.Tensor) Value {
	if b.adaptable == nil {
		return Value{}
	}
	site := Site{Inputs: weight.Shape()[1], Columns: parts(weight.Shape()[0], panelWidth) * panelWidth}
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
	if len(site.Stretches) == 0 {
		return Value{}
	}
	narrowed := 0
	if b.adaptable.isNarrowed {
		narrowed = 1
	}
	b.adaptable.sites = append(b.adaptable.sites, site)
	return b.opOf(kernelDomain, "LowRank", []Value{x},
		intAttribute("offset", len(b.adaptable.sites)-1), intAttribute("outputs", site.Columns), intAttribute("narrowed", narrowed))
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
