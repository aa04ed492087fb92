package speech

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/resolve"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/generate"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/pipeline"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/media/audio"
	v2 "github.com/ortserve/ortserve/v2"
)

// recordingsAtOnce bounds the memory and the turns that one request takes.
const recordingsAtOnce = 8

// Model is a loaded model of speech. Files are decoded on their callers' goroutines, and never hold up the batch.
type Model struct {
	pipeline.Base
	*Pipeline
	engine *engine.Engine
	limits engine.Options
	// positions is the source of every window.
	positions []int32
}

// Counts implements [runtimes.Counter].
func (m *Model) Counts() runtimes.Counts { return m.WithFastPaths(m.engine.Counts()) }

// TextInfo implements [codecs.TextModel].
func (m *Model) TextInfo() codecs.TextInfo {
	info := m.Base.TextInfo()
	info.MaxTotalTokens, info.MaxConcurrent = m.limits.MaxContext, m.limits.MaxSequences+m.limits.MaxQueue
	return info
}

// Perceive implements [resolve.Perceiver].
func (m *Model) Perceive(ctx context.Context, call resolve.MediaCall) (*codecs.Result, error) {
	options, err := m.readOptions(call)
	if err != nil {
		return nil, err
	}
	if err := m.engine.CheckQueue(ctx, len(call.Inputs)); err != nil {
		return nil, generate.EngineError(err, m.limits)
	}
	recordings := make([]recording, len(call.Inputs))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(recordingsAtOnce)
	for i, input := range call.Inputs {
		r := &recordings[i]
		*r = recording{model: m, options: options, index: i, isAlone: len(recordings) == 1, clock: newClock(ctx)}
		group.Go(func() (err error) {
			defer func() {
				if cause := recover(); cause != nil { // The server's own guard is on another goroutine.
					err = fmt.Errorf("transcription failed: %v", cause)
				}
			}()
			return r.hear(ctx, input.(codecs.File))
		})
	}
	if err := group.Wait(); err != nil {
		return nil, generate.EngineError(err, m.limits)
	}
	result := &codecs.Result{}
	for i, r := range recordings {
		if result.Transcripts = append(result.Transcripts, r.transcript); r.wasCut {
			call.Warn("the text of input %d may lack words, since a window reached %s or the model's context", i, codecs.Field("max_new_tokens"))
		}
	}
	return result, nil
}

// hear gives the request back the memory of the samples and features once it is done.
func (r *recording) hear(ctx context.Context, file codecs.File) error {
	decoding, charged := v2.InnerCall(ctx)
	defer func() { v2.OverdrawReply(ctx, -charged()) }()
	spectrogram := r.model.spectrogram
	samples, err := audio.Decode(decoding, file, spectrogram.Rate, float64(r.model.TextInfo().Limits.MaxAudioSeconds))
	switch isRefused := err != nil && v2.KindOf(err) == v2.Invalid; {
	case isRefused && r.isAlone:
		return codecs.Refuse("inputs", "%w", err)
	case isRefused:
		return codecs.Refuse("inputs", "element %d: %w", r.index, err)
	case err != nil:
		return err
	}
	r.transcript.Duration = float64(len(samples)) / float64(spectrogram.Rate)
	features, err := spectrogram.Features(decoding, samples)
	if err != nil {
		return err
	}
	return r.transcribe(ctx, features)
}
