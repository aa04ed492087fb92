package graph

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// A CUDA graph comes with probes: small graphs in its own shapes, on which a load
// compares each fast operator with the plain way to the same result. They are written
// with the graph, since a server may have nowhere to write and `pull` may have no GPU.

const probesFile = "probes.json"

// Probes has one for each distinct use of a fast operator that suits the model,
// whether or not the [Target] keeps the graph from it.
type Probes struct {
	Paged    []AttentionProbe[DecoderShape]
	Packed   []AttentionProbe[EncoderShape]
	Products []ProductProbe
	Experts  []ExpertsProbe
}

// AttentionProbe is a model with one layer of attention over random inputs, whose
// result stands in for its logits or rows. It is built in both forms.
type AttentionProbe[Shape any] struct {
	Shape             Shape
	FastDir, PlainDir string
}

// ProductProbe is one of the model's own products in integers. It takes
// [InputRows] and gives [OutputRows].
type ProductProbe struct {
	Path                  string
	Inputs, Outputs, Bits int
}

// InputRows is a [ProductProbe]'s input, float32 [rows, inputs].
const InputRows = "inputs"

// ReadProbes returns those of the graphs in dir.
func ReadProbes(dir string) (all Probes, err error) {
	for _, dir := range []string{dir, filepath.Join(dir, SourceDir)} {
		var found Probes
		text, err := os.ReadFile(filepath.Join(dir, probesFile))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err == nil {
			err = json.Unmarshal(text, &found)
		}
		if err != nil {
			return all, fmt.Errorf("read %s: %w", probesFile, err)
		}
		for _, p := range found.Paged {
			all.Paged = append(all.Paged, p.under(dir))
		}
		for _, p := range found.Packed {
			all.Packed = append(all.Packed, p.under(dir))
		}
		for _, p := range found.Experts {
			p.FastDir, p.PlainDir = filepath.Join(dir, p.FastDir), filepath.Join(dir, p.PlainDir)
			all.Experts = append(all.Experts, p)
		}
		for _, p := range found.Products {
			p.Path = filepath.Join(dir, p.Path)
			all.Products = append(all.Products, p)
		}
	}
	return all, nil
}

func (p AttentionProbe[Shape]) under(dir string) AttentionProbe[Shape] {
	return AttentionProbe[Shape]{p.Shape, filepath.Join(dir, p.FastDir), filepath.Join(dir, p.PlainDir)}
}

// probeWriter writes a probe into dir under a name, and adds it to the list.
type probeWriter func(ctx context.Context, dir, name string, list *Probes) error

// probe keeps the first writer of each kind, which is any value that compares.
func (b *Builder) probe(kind any, write probeWriter) {
	if !b.probed[kind] {
		b.probed[kind], b.probeWriters = true, append(b.probeWriters, write)
	}
}

func (b *Builder) writeProbes(ctx context.Context, dir string) error {
	if len(b.probeWriters) == 0 {
		return nil
	}
	var list Probes
	for i, write := range b.probeWriters {
		if err := write(ctx, dir, fmt.Sprint("probe-", i), &list); err != nil {
			return err
		}
	}
	text, err := json.Marshal(list)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, probesFile), text, 0o666)
}
