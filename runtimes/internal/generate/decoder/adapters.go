package decoder

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/lora"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/ort/kernels"
)

// ErrNoSite is for an update that the graph's products cannot take row by row.
var ErrNoSite = errors.New("cannot be applied to single rows")

// place is where one product has outputs of a checkpoint's matrix.
type place struct {
	site      int
	stretches []graph.Stretch
}

// placesOf lists them by the matrix's name.
func placesOf(sites []graph.Site) (places map[string][]place, names []string) {
	places = map[string][]place{}
	for i, site := range sites {
		for _, stretch := range site.Stretches {
			own := places[stretch.Name]
			if len(own) == 0 || own[len(own)-1].site != i {
				own, names = append(own, place{site: i}), append(names, stretch.Name)
			}
			own[len(own)-1].stretches = append(own[len(own)-1].stretches, stretch)
			places[stretch.Name] = own
		}
	}
	return places, names
}

// Adapter is the Weights of an [engine.Adapter], in the form that the graph takes.
type Adapter struct {
	// Bytes is the memory that it holds.
	Bytes int64
	// Free waits for a run that has adapters. Later runs with this one fail.
	Free func()

	native    *kernels.Adapter
	stackable *stackable
}

// siteUpdate is the part of an update that falls on one site. down is [rank, inputs], and up [outputs, rank].
type siteUpdate struct {
	number    int
	site      graph.Site
	stretches []graph.Stretch
	rank      int
	scale     float32
	down, up  []float32
}

// LoadAdapter lays updates out for the graph in dir, which must be the decoder's. It may be called during a run.
func (d *Decoder) LoadAdapter(ctx context.Context, dir string, updates []lora.Update) (*Adapter, error) {
	sites, err := graph.ReadSites(dir)
	if err != nil {
		return nil, err
	}
	places, stored := placesOf(sites)
	names := lora.NamesOf(stored)
	read := func(add func(siteUpdate) error) error {
		for _, update := range updates {
			if err := errors.Join(ctx.Err(), readUpdate(update, sites, places[names.Find(update.Module+".weight")], add)); err != nil {
				return fmt.Errorf("module %.200q %w", update.Module, err)
			}
		}
		return nil
	}
	if !d.cache.target.Kernels {
		return d.loadStackable(sites, read)
	}
	native := d.step.session.Kernels().NewAdapter(len(sites))
	err = read(func(u siteUpdate) error {
		laid := kernels.Update{Inputs: u.site.Inputs, Columns: u.site.Columns, Rank: u.rank, Scale: u.scale, Down: u.down}
		laid.Strips, laid.Up = inStrips(u.up, u.rank, u.stretches)
		return native.Add(u.number, laid)
	})
	if err != nil {
		native.Free()
		return nil, err
	}
	return &Adapter{Bytes: native.Bytes, Free: native.Free, native: native}, nil
}

func readUpdate(update lora.Update, sites []graph.Site, places []place, add func(siteUpdate) error) error {
	outputs, rank, inputs := update.Up.Shape()[0], update.Up.Shape()[1], update.Down.Shape()[1]
	covered := 0
	for _, p := range places {
		if shape := []int{p.stretches[0].Outputs, sites[p.site].Inputs}; shape[0] != outputs || shape[1] != inputs {
			return fmt.Errorf("has shape %v, but the base model's has %v; check base_model_name_or_path", []int{outputs, inputs}, shape)
		}
		for _, stretch := range p.stretches {
			covered += stretch.Count
		}
	}
	if len(places) == 0 || covered != outputs || rank > kernels.MaxRank {
		return ErrNoSite
	}
	down, downErr := weights.ReadAll(update.Down)
	up, upErr := weights.ReadAll(update.Up)
	if err := errors.Join(downErr, upErr); err != nil {
		return err
	}
	for _, p := range places {
		if err := add(siteUpdate{p.site, sites[p.site], p.stretches, rank, update.Scale, down, up}); err != nil {
			return err
		}
	}
	return nil
}

// inStrips moves each output's row of up to its column. Columns of other matrices get zeros.
func inStrips(up []float32, rank int, stretches []graph.Stretch) (strips []int32, values []float32) {
	const width = kernels.StripWidth
	for _, stretch := range stretches {
		for i := range stretch.Count {
			column := stretch.Column + i
			if strip := int32(column / width); len(strips) == 0 || strips[len(strips)-1] != strip {
				strips, values = append(strips, strip), append(values, make([]float32, rank*width)...)
			}
			last := values[len(values)-rank*width:]
			for j, value := range up[(stretch.Output+i)*rank:][:rank] {
				last[j*width+column%width] = value
			}
		}
	}
	return strips, values
}

func (d *Decoder) runAdapted(b batch) error {
	if d.stack != nil || !slices.ContainsFunc(b.rows, func(row engine.Row) bool { return row.Adapter != nil }) {
		return d.step.run(b)
	}
	var tokens, wanted []*kernels.Adapter
	for _, row := range b.rows {
		var adapter *kernels.Adapter
		if row.Adapter != nil {
			adapter = row.Adapter.Weights.(*Adapter).native
		}
		for i := range row.Tokens {
			if tokens = append(tokens, adapter); i < row.Wanted {
				wanted = append(wanted, adapter)
			}
		}
	}
	return d.step.session.Kernels().WithAdapters(tokens, wanted, func() error { return d.step.run(b) })
}
