// Package speech is the pipeline of Whisper: from a recording to the engine, a
// window at a time, and from its tokens to a transcript.
package speech

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/resolve"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/convert"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/generate"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/pipeline"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/build/arch"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
	"github.com/ortserve/ortserve/runtimes/internal/media/audio"
)

// Pipeline transcribes with a graph that we build.
type Pipeline struct {
	*arch.Model
	spectrogram *audio.Spectrogram
	config      *generationConfig
}

// Suits reports whether the model is of a family that hears speech.
func Suits(s *source.Model) bool { return s.Config["model_type"] == "whisper" }

var (
	errInt4   = errors.New("int4 is calibrated on text, so it does not suit a model of speech; use int8")
	errExport = errors.New("an ONNX export of Whisper cannot transcribe here; serve the checkpoint that it was made from")
)

// Choose reads all of the model's small files.
func Choose(ctx context.Context, s *source.Model, task string) (_ *Pipeline, err error) {
	if task != "" && task != codecs.TaskSpeechRecognition {
		return nil, fmt.Errorf("this model cannot do the task %q; use %s", task, codecs.TaskSpeechRecognition)
	}
	if strings.EqualFold(s.Spec.DType, "int4") {
		return nil, errInt4
	}
	p := &Pipeline{}
	if p.Model, err = arch.Read(s.Config); err != nil {
		return nil, fmt.Errorf("%s: %w", source.ConfigFile, err)
	}
	if err = cmp.Or(source.CheckListed(s.Spec.Files, source.GenerationConfigFile), p.readExtractor(ctx, s)); err != nil {
		return nil, err
	}
	if err = s.ReadText(ctx); err != nil {
		return nil, err
	}
	if p.config, err = readGenerationConfig(s, p.Shape.Vocabulary); err != nil {
		return nil, err
	}
	return p, s.RequireShards(ctx, errExport)
}

func (p *Pipeline) readExtractor(ctx context.Context, s *source.Model) error {
	values, file, err := s.ReadProcessor(ctx, "feature_extractor")
	if err != nil {
		return err
	}
	if p.spectrogram, err = audio.NewSpectrogram(values); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	if frames, bins := p.spectrogram.WindowFrames(), p.spectrogram.Bins; frames != p.Shape.SourceFrames || bins != p.Shape.SourceBins {
		return fmt.Errorf("%s gives %d frames of %d bins, but max_source_positions and num_mel_bins in %s ask for %d of %d",
			file, frames, bins, source.ConfigFile, p.Shape.SourceFrames, p.Shape.SourceBins)
	}
	return nil
}

// Generates implements [pipeline.Pipeline].
func (*Pipeline) Generates() bool { return true }

// Variant implements [pipeline.Pipeline].
func (*Pipeline) Variant() string { return "speech" }

// Rehearse implements [convert.Builder].
func (*Pipeline) Rehearse(context.Context, convert.Rehearsal) error { return errInt4 }

// Need implements [pipeline.Pipeline].
func (p *Pipeline) Need(l *pipeline.Loader) (runtimes.Need, error) {
	return generate.Pipeline{Model: p.Model}.Need(l)
}

// Load implements [pipeline.Pipeline].
func (p *Pipeline) Load(ctx context.Context, l *pipeline.Loader) (_ runtimes.Model, err error) {
	m := &Model{Base: l.Base(codecs.TaskSpeechRecognition), Pipeline: p, positions: make([]int32, p.Shape.SourceContext)}
	if m.TextModel, err = resolve.Perception(m, l.Config(m.Task)); err != nil {
		return nil, err
	}
	m.engine, m.limits, err = generate.StartEngine(ctx, l, p.Model, engine.Request{
		Source: m.positions, Features: make([]float32, p.Shape.SourceFrames*p.Shape.SourceBins),
		Prompt: []int32{p.config.Start}, Sampling: sample.Options{MaxNewTokens: 2},
	})
	return m, err
}
