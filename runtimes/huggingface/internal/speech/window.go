package speech

import (
	"context"
	"errors"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
)

// window is what the model hears at once. It is encoded once, and then takes up to three kinds
// of request in turn: for the language, for the odds of silence, and for each attempt at its text.
// The engine asks for each next one, so it alone has the window until the job ends.
type window struct {
	*recording
	seek, frames int
	lead         []int32
	// room is how many tokens it may generate.
	room int

	attempt int
	// noSpeech is the probability that nothing is said, once hasNoSpeech is set.
	noSpeech    float64
	hasNoSpeech bool
	tokens      []int32
	// logprob is the mean, the end token's included, and compression is of the same tokens.
	logprob, compression float64
}

func (w *window) run(ctx context.Context, features []float32) error {
	m, request := w.model, w.nextRequest()
	request.Source, request.Features = m.positions, features[w.seek*m.Shape.SourceBins:][:w.frames*m.Shape.SourceBins]
	if missing := m.Shape.SourceFrames - w.frames; missing > 0 {
		request.Features = slices.Concat(request.Features, make([]float32, missing*m.Shape.SourceBins))
	}
	submit := m.engine.SubmitMore
	if w.index == 0 && w.seek == 0 {
		submit = m.engine.Submit
	}
	prompt := len(w.lead) + len(w.opening)
	job, err := submit(ctx, []engine.Request{*request})
	if err != nil {
		return err
	}
	defer job.Close()
	var events []engine.Event
	for w.transcript.PromptTokens += prompt; ; {
		event, err := job.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		events = append(events, event)
		w.transcript.GeneratedTokens++
		w.clock.tick(w.transcript)
	}
	w.take(events)
	if events[len(events)-1].Finish == codecs.FinishEOS {
		w.tokens = w.tokens[:len(w.tokens)-1]
	}
	return nil
}

func (w *window) nextRequest() *engine.Request {
	c, o := w.model.config, w.options
	if i := slices.Index(w.opening, undetected); i >= 0 {
		return w.ask(w.opening[:i], slices.Collect(maps.Values(c.Languages)), func(answer engine.Event) { w.opening[i] = answer.Token })
	}
	if !w.hasNoSpeech && c.NoTimestamps > 0 && (o.segmented || o.Has("no_speech_threshold")) {
		return w.ask(slices.Concat(w.lead, w.opening[:1]), []int32{c.NoTimestamps - 1}, func(answer engine.Event) {
			w.noSpeech, w.hasNoSpeech = math.Exp(float64(answer.Logprob)), true
		})
	}
	return w.writing()
}

// ask has the model pick one of some tokens.
func (w *window) ask(prompt, choices []int32, note func(engine.Event)) *engine.Request {
	return &engine.Request{
		Prompt: prompt, Sampling: sample.Options{MaxNewTokens: 1, Allowed: sample.Set(choices)}, Logprobs: true,
		Then: func(events []engine.Event) *engine.Request {
			note(events[0])
			return w.nextRequest()
		},
	}
}

// writing is an attempt at the text. Only one that may be tried again holds its tokens back.
func (w *window) writing() *engine.Request {
	c, o := w.model.config, w.options
	// Drafts would save speech little, and their timing could tell what a hook hides.
	request := &engine.Request{Prompt: slices.Concat(w.lead, w.opening), Private: true, Logprobs: o.segmented || o.Has("logprob_threshold")}
	request.Sampling = sample.Options{
		Decoding: o.decoding, MaxNewTokens: w.room, ScoresShaped: request.Logprobs, Stream: uint64(w.seek*len(o.temperatures) + w.attempt),
	}
	if s := &request.Sampling; w.temperature() > 0 {
		s.DoSample, s.Temperature, s.NumBeams = true, w.temperature(), 0
	}
	if w.timestamps {
		first := c.NoTimestamps + 1
		request.Sampling.Timestamps = &sample.Timestamps{First: first, End: c.Ends[0], LatestStart: first + c.LatestStart}
	}
	if w.attempt < len(o.temperatures)-1 {
		request.Then = func(events []engine.Event) *engine.Request {
			if w.take(events); w.isSilent() || !w.isPoor() {
				return nil
			}
			w.attempt++
			return w.writing()
		}
	}
	return request
}

func (w *window) temperature() float64 { return w.options.temperatures[w.attempt] }

func (w *window) take(events []engine.Event) {
	w.tokens, w.logprob = make([]int32, len(events)), 0
	for i, event := range events {
		w.tokens[i], w.logprob = event.Token, w.logprob+float64(event.Logprob)/float64(len(events))
	}
	if w.options.segmented || w.options.Has("compression_ratio_threshold") {
		w.compression = compressionRatio(w.tokens, w.model.Shape.Vocabulary)
	}
}

func (w *window) isPoor() bool {
	most, hasMost := w.options.threshold("compression_ratio_threshold")
	least, hasLeast := w.options.threshold("logprob_threshold")
	return hasMost && w.compression > most || hasLeast && w.logprob < least
}

// isSilent trusts a likely text over the odds of silence.
func (w *window) isSilent() bool {
	most, hasMost := w.options.threshold("no_speech_threshold")
	least, hasLeast := w.options.threshold("logprob_threshold")
	return hasMost && w.noSpeech > most && (!hasLeast || w.logprob < least)
}
