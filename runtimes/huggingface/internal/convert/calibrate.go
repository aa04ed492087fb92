package convert

import (
	"context"
	_ "embed"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// sample has a paragraph each of several kinds of text, about 1,100 tokens in all. It only has
// to show which of a layer's inputs are loud.
//
//go:embed sample.txt
var sample string

const rehearsalBits = 8

// Rehearsal is a run of a model over the sample, for its inputs to be measured.
type Rehearsal struct {
	Source *source.Model
	// Dir has the graph, which was built for Target and opens with Options.
	Dir     string
	Target  graph.Target
	Options ort.SessionOptions
}

// Passages returns the sample's tokens, less those that a model of these sizes cannot read.
func (r Rehearsal) Passages(vocabulary, context int) (passages [][]int32, err error) {
	const longest = 256
	for text := range strings.SplitSeq(sample, "\n\n") {
		ids, err := r.Source.Tokenizer.IDs(text, true)
		if err != nil {
			return nil, err
		}
		var passage []int32
		for _, id := range ids {
			if int(id) < vocabulary && len(passage) < min(context, longest) {
				passage = append(passage, id)
			}
		}
		if len(passage) > 0 {
			passages = append(passages, passage)
		}
	}
	return passages, nil
}

// Calibrates reports whether a conversion runs the model, for which ONNX Runtime must have started.
func (c *Conversion) Calibrates() bool { return c.Target.Bits == 4 }

// calibrate runs the sample through an int8 graph on the CPU, which it keeps in dir meanwhile.
func (c *Conversion) calibrate(ctx context.Context, checkpoint *weights.Checkpoint, dir string) (_ *graph.Calibration, err error) {
	r := Rehearsal{
		Source: c.Source, Dir: filepath.Join(dir, "rehearsal"),
		Target: graph.Target{Float: onnxpb.DataType_FLOAT, Bits: rehearsalBits, Kernels: true, Calibration: &graph.Calibration{}},
	}
	defer func() { err = errors.Join(err, os.RemoveAll(r.Dir)) }()
	if err := c.Builder.Convert(ctx, checkpoint, r.Target, r.Dir); err != nil {
		return nil, err
	}
	r.Options = ort.SessionOptions{Threads: c.Threads, Kernels: true, Observed: r.Target.Calibration.Sums()}
	return r.Target.Calibration, c.Builder.Rehearse(ctx, r)
}
