package decoder

import (
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/fastpath"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
)

// checked compares every run's shortlists with its logits.
type checked struct {
	*Fast
	bucketedRuns int
}

func (c *checked) Run(rows []engine.Row) ([]float32, error) {
	if _, fits := c.bucketed(rows); fits {
		c.bucketedRuns++
	}
	return (&rehearsal{Fast: c.Fast}).run(rows)
}

func openFast(t *testing.T, dir string, shape graph.DecoderShape, target graph.Target, device ort.Device, off ...fastpath.Path) (*Fast, *fastpath.Set, *strings.Builder) {
	var log strings.Builder
	paths := fastpath.NewSet(off, slog.New(slog.NewTextHandler(&log, nil)))
	f, err := OpenFast(t.Context(), dir, shape, target, ort.SessionOptions{Device: device}, paths)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, f.Close()) })
	return f, paths, &log
}

func TestFastPathsGiveThePlainLogits(t *testing.T) {
	for _, folder := range everyTinyModel(t) {
		t.Run(filepath.Base(folder), func(t *testing.T) {
			plain := open(t, folder, gathered)
			dir, shape := convert(t, folder, gathered)
			f, paths, _ := openFast(t, dir, shape, gathered, ort.Device{})
			require.Equal(t, map[string]bool{"cuda_graphs": true, "device_picks": true}, paths.Enabled())
			model := &checked{Fast: f}
			for _, *f.limits = range []limits{*f.limits, {keys: 60, scores: 500}} {
				runCrowded(t, plain, model, f.Decoder, func(want, got []float32) { require.InDeltaSlice(t, want, got, 1e-3) })
			}
			// Those are the steps of decoding and drafts, where they fit one run. A state takes no drafts, and has three more steps.
			assert.Equal(t, map[bool]int{false: 3, true: 5}[shape.State.Layers > 0], model.bucketedRuns)
		})
	}
}

func TestAGraphWhoseShortlistsCannotOpenServesWithout(t *testing.T) {
	dir, shape := convert(t, testdata+"/tiny/llama", gathered)
	require.NoError(t, os.WriteFile(filepath.Join(dir, graph.ShortlistFile), []byte("damaged"), 0o600))
	f, paths, log := openFast(t, dir, shape, gathered, ort.Device{})
	assert.Equal(t, map[string]bool{"cuda_graphs": true, "device_picks": false}, paths.Enabled())
	assert.Regexp(t, `^[^\n]*level=ERROR [^\n]*path=device_picks[^\n]*\n$`, log.String())
	runCrowded(t, open(t, testdata+"/tiny/llama", gathered), f, f.Decoder, func(want, got []float32) { require.InDeltaSlice(t, want, got, 1e-3) })
}

func TestBucketsPadLittleAndBoundEveryStepOfTheirs(t *testing.T) {
	var sizes []int
	for rows := 1; rows <= 64; rows++ {
		sizes = append(sizes, bucketRows(rows))
	}
	assert.Equal(t, []int{1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64}, slices.Compact(sizes))

	for length, want := range map[int][]int32{1: {1, 128, 1}, 128: {1, 128, 1}, 129: {1, 256, 129}, 256: {1, 256, 129}, 513: {1, 1024, 513}, 1024: {1, 1024, 513}} {
		b := batch{rows: []engine.Row{{Tokens: []int32{0}, Past: length - 1}}, blockSize: 128, bucketed: true}
		assert.Equal(t, want, b.bounds(nil), "a row of %d", length)
	}
}

func TestTheChecksCatchWrongAnswers(t *testing.T) {
	nan, logits := float32(math.NaN()), []float32{1, 3, 3, 2, 0}
	total := sample.LogSumExp(logits)
	for name, list := range map[string]sample.Shortlist{
		"right":            {Logits: []float32{3, 3, 2}, Tokens: []int32{2, 1, 3}, Total: total},
		"a token twice":    {Logits: []float32{3, 3, 2}, Tokens: []int32{1, 1, 3}, Total: total},
		"one left out":     {Logits: []float32{3, 3, 1}, Tokens: []int32{2, 1, 0}, Total: total},
		"another's logit":  {Logits: []float32{3, 3, 2}, Tokens: []int32{2, 1, 0}, Total: total},
		"an unknown token": {Logits: []float32{3, 3, 2}, Tokens: []int32{2, 1, 5}, Total: total},
		"a wrong sum":      {Logits: []float32{3, 3, 2}, Tokens: []int32{2, 1, 3}, Total: total + 0.01},
		"no sum":           {Logits: []float32{3, 3, 2}, Tokens: []int32{2, 1, 3}, Total: nan},
	} {
		assert.Equal(t, name == "right", compareShortlist(list, logits) == nil, name)
	}

	stale := []float32{2, 0, 1, 4, 3}
	require.NoError(t, compareReplay([]float32{1, 3.01, 3, 2, 0}, logits, stale, len(logits), 0.02))
	require.Error(t, compareReplay(stale, logits, stale, len(logits), 0.02))
	require.Error(t, compareReplay([]float32{1, 3, 3, 2, 3}, logits, stale, len(logits), 0.02))
	require.Error(t, compareReplay([]float32{1, 3, 3, 2, nan}, logits, stale, len(logits), 0.02))
}
