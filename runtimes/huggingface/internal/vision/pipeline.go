// Package vision is the pipeline of the models that read images: to classify or embed them, or to match them with texts.
package vision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/resolve"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/convert"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/encode"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/pipeline"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/build/arch"
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/encode/encoder"
	"github.com/ortserve/ortserve/runtimes/internal/media/image"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
)

// Pipeline reads images with a graph that we build.
type Pipeline struct {
	*arch.Vision
	task      string
	labels    []string
	processor *image.Processor
}

// Suits reports whether the model is of a family that reads images.
func Suits(s *source.Model) bool {
	modelType, _ := s.Config["model_type"].(string)
	return slices.Contains(arch.VisionTypes(), modelType)
}

var (
	errInt4   = errors.New("int4 is calibrated on text, so it does not suit a model of images; use int8")
	errExport = errors.New(`an ONNX export of a model of images runs as a graph of your own; set "implementation": "onnx" in model-settings.json`)
)

// Choose reads all of the model's small files. It infers the task from them, unless the task is given.
func Choose(ctx context.Context, s *source.Model, task string) (_ *Pipeline, err error) {
	if strings.EqualFold(s.Spec.DType, "int4") {
		return nil, errInt4
	}
	p := &Pipeline{}
	if p.processor, err = readProcessor(ctx, s); err != nil {
		return nil, err
	}
	if p.labels, err = encode.ReadLabels(s); err == nil {
		p.Vision, err = arch.ReadVision(s.Config, p.processor.Size, len(p.labels))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source.ConfigFile, err)
	}
	able := []string{codecs.TaskImageFeatureExtraction}
	if p.Classifies() {
		able = []string{codecs.TaskImageClassification}
	} else if p.Text != nil {
		able = []string{codecs.TaskZeroShotImageClassification, codecs.TaskImageFeatureExtraction}
	}
	if p.task = cmp.Or(task, able[0]); !slices.Contains(able, p.task) {
		return nil, fmt.Errorf("this model cannot do the task %q; use %s", task, strings.Join(able, " or "))
	}
	if err = s.RequireShards(ctx, errExport); err == nil && p.Text != nil {
		err = s.ReadText(ctx)
	}
	return p, err
}

func readProcessor(ctx context.Context, s *source.Model) (*image.Processor, error) {
	values, file, err := s.ReadProcessor(ctx, "image_processor")
	if err != nil {
		return nil, err
	}
	processor, err := image.NewProcessor(values, fmt.Sprint(s.Config["model_type"]))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return processor, nil
}

// Generates implements [pipeline.Pipeline].
func (*Pipeline) Generates() bool { return false }

// Variant implements [pipeline.Pipeline].
func (p *Pipeline) Variant() string { return fmt.Sprint("vision ", p.processor.Size) }

// Rehearse implements [convert.Builder].
func (*Pipeline) Rehearse(context.Context, convert.Rehearsal) error { return errInt4 }

// Need implements [pipeline.Pipeline]. Callers cost at most a full batch.
func (p *Pipeline) Need(l *pipeline.Loader) (runtimes.Need, error) {
	// A convolutional network's early layers hold about this many times an image's values.
	const copies = 16
	need := runtimes.Need{Context: p.Shape.Context, Sequences: cmp.Or(l.Source.Settings.MaxSequences, 1)}
	batched := min(need.Sequences, max(encode.BatcherOptions(l).BatchTokens/need.Context, 1))
	need.WorkingBytes = l.WorkingBytes(batched*need.Context, batched*copies*3*p.processor.Size.X*p.processor.Size.Y)
	return need, nil
}

// Load implements [pipeline.Pipeline].
func (p *Pipeline) Load(ctx context.Context, l *pipeline.Loader) (_ runtimes.Model, err error) {
	m := &Model{Base: l.Base(p.task), pipeline: p, function: encode.ClassifyFunction(l.Source, len(p.labels)), maxQueue: l.Host.MaxQueue}
	config := l.Config(p.task)
	config.ReadsText = p.Text != nil && p.task == codecs.TaskImageFeatureExtraction
	m.Width = p.Shape.Width
	if m.TextModel, err = resolve.Perception(m, config); err != nil {
		return nil, err
	}
	if p.Text != nil && p.Text.IsPadded {
		if m.padding, err = paddingOf(ctx, l.Source); err != nil {
			return nil, err
		}
	}
	dir, err := l.GraphDir(ctx)
	if err != nil {
		return nil, err
	}
	blank := p.sequence(make([]float32, 3*p.processor.Size.X*p.processor.Size.Y), true)
	if m.images, err = open(ctx, l, dir, p.Shape, blank); err != nil || p.Text == nil {
		return m, err
	}
	m.texts, err = open(ctx, l, filepath.Join(dir, arch.TextDir), p.Text.Shape, encoder.Sequence{IDs: []int32{0}, Types: []int32{0}})
	return m, err
}

// open runs one sequence first, so that a graph that cannot run fails the load.
func open(ctx context.Context, l *pipeline.Loader, dir string, shape graph.EncoderShape, first encoder.Sequence) (*encoder.Batcher, error) {
	options := l.SessionOptions()
	options.RefuseFallback = true
	session, err := ort.Open(filepath.Join(dir, graph.ModelFile), options)
	if err != nil {
		return nil, err
	}
	l.OnClose(session.Close)
	runner := encoder.Graph{Session: session, Shape: shape}
	if _, err := runner.Run(ctx, []encoder.Sequence{first}); err != nil {
		return nil, fmt.Errorf("warm up: %w", err)
	}
	batcher := encoder.NewBatcher(runner, encode.BatcherOptions(l))
	l.OnClose(func() error { batcher.Close(); return nil })
	return batcher, nil
}
