// Package soaktest overloads the built server with every kind of call, while
// callers leave, readers stall, models reload and hazards are tried.
package soaktest

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

var duration = flag.Duration("soak", 0, "overload the server for this long, with real models too, and judge its memory")

const (
	maxSequences = 8
	maxQueue     = 32
	settingsName = "model-settings.json"
	// patience is how long anything may take before it counts as stuck.
	patience = 2 * time.Minute
	// Capacity is measured anew for each round, since other processes change it.
	longestRound = 2 * time.Minute
	// pause is between one trouble and the next of its kind.
	pause = 10 * time.Second
)

func TestMain(m *testing.M) { servertest.Main(m) }

type soak struct {
	t    *testing.T
	full bool
	// ctx ends at the first failure.
	ctx    context.Context
	cancel context.CancelFunc
	dir    string
	server *servertest.Server
	client *client
	// models are overloaded, and hazardModels are not.
	models, hazardModels []*model
	hazards              []*hazard
	// cache held so many graphs at the start.
	cache  string
	graphs int

	// stalled maps a request's id to a channel that closes once the server has ended it.
	stalled                   sync.Map
	stalls, reloads, replaced atomic.Int64
}

func (s *soak) fail(format string, args ...any) {
	if s.ctx.Err() == nil {
		s.t.Errorf(format, args...)
	}
	s.cancel()
}

// Without -soak it takes seconds, and judges nothing that depends on the machine's speed.
func TestSoak(t *testing.T) {
	full := *duration > 0
	length, measuring := time.Second, 200*time.Millisecond
	if full {
		length, measuring = *duration, 5*time.Second
	}
	s := start(t, full)
	s.askAlone()
	// The server starts what it keeps for the hazards before it is first measured.
	onEach(s.hazards, s.try)
	before := s.waitUntilIdle(nil, cacheBytes)

	var readings []reading
	rounds := (length + longestRound - 1) / longestRound
	for range rounds {
		onEach(s.models, func(m *model) { s.measure(m, measuring) })
		stopTrouble, watched := s.makeTrouble(), s.watch(length/rounds)
		onEach(s.models, func(m *model) { s.overload(m, length/rounds) })
		readings = append(readings, <-watched...)
		stopTrouble()
		s.waitUntilIdle(nil)
	}

	for _, m := range s.models {
		if m.generates {
			s.fillEverySlot(m)
		}
	}
	after := s.waitUntilIdle(before, cacheBytes)
	require.NoError(t, s.server.Stop())
	assert.Equal(t, s.reloads.Load(), s.replaced.Load(), "each reload replaces a model")
	if full {
		s.reportCalls(length)
		s.reportHazards()
		s.reportMemory(before, readings, after)
	}
}

func start(t *testing.T, full bool) *soak {
	servertest.Need(t, "python3")
	s := &soak{t: t, full: full, dir: t.TempDir(), cache: newCache(t), models: soakedModels(full), hazardModels: hazardModels()}
	s.ctx, s.cancel = context.WithCancel(withKey(t.Context(), firstKey))
	for _, m := range slices.Concat(s.models, s.hazardModels) {
		servertest.AddModel(t, filepath.Join(s.dir, m.name), m.folder, append(m.files, settingsName, m.settingsFile(0))...)
	}
	// On a busy machine, a short timeout would also cut off callers that do read.
	streamTimeout := patience
	if full {
		streamTimeout = 15 * time.Second
	}
	keys := servertest.AddModel(t, t.TempDir(), "", "keys", "#retired\n"+firstKey+"\n"+secondKey)
	s.server = servertest.Start(t, s.dir, "--trust-python", "--device=cpu", "--prefix-cache-tokens=512",
		"--max-request-memory=128MiB", "--cache-dir", s.cache, "--api-key-file", filepath.Join(keys, "keys"),
		fmt.Sprint("--stream-timeout=", streamTimeout), fmt.Sprint("--header-timeout=", patience),
		fmt.Sprint("--max-sequences=", maxSequences), fmt.Sprint("--max-queue=", maxQueue))
	if _, err := os.Stat(fmt.Sprint("/proc/", s.server.Process.Pid)); err != nil {
		t.Skip("this machine has no /proc to read the server's memory and files from:", err)
	}
	s.server.FilterLog(s.readLog)
	s.client, s.hazards = newClient(s.server), s.allHazards()
	var err error
	s.graphs, err = s.cachedGraphs()
	require.NoError(t, err)
	return s
}

// askAlone learns the answer to each call, with no other in its batch. It puts
// each question to every third route or, unless full, to one.
func (s *soak) askAlone() {
	onEach(slices.Concat(s.models, s.hazardModels), func(m *model) {
		if m.routes == nil {
			return
		}
		routes := m.routes(s.client)
		stride := len(routes)
		if s.full {
			stride = 3
		}
		for i, q := range m.questions {
			q.model = m.name
			for j := i % stride; j < len(routes); j += stride {
				c := call{route: routes[j], question: q}
				var err error
				if c.alone, err = c.send(s.ctx, func() {}); err != nil || c.alone.equals(answer{}) {
					s.fail("%v has no answer alone: %v", &c, err)
				}
				m.calls = append(m.calls, c)
			}
		}
	})
	require.NoError(s.t, s.ctx.Err())
}

// fillEverySlot shows that no slot was lost, and that each route refuses a call
// once the queue is full.
func (s *soak) fillEverySlot(m *model) {
	ctx, cancel := context.WithCancel(s.ctx)
	var calling sync.WaitGroup
	defer calling.Wait()
	defer cancel()
	gauge := func(name string) float64 {
		require.NoError(s.t, s.ctx.Err())
		return s.server.Metrics(s.t)[name+`{model_name="`+m.name+`"}`]
	}
	endless := question{model: m.name, texts: copies("The", 200), parameters: v2.Parameters{"max_new_tokens": int64(400), "ignore_eos": true}}
	// One key's bulk calls leave places for its lone ones, until another's fill those.
	for _, key := range []string{firstKey, secondKey} {
		for refused := new(atomic.Bool); !refused.Load(); {
			waiting := gauge("vllm:num_requests_waiting")
			calling.Go(func() {
				if _, err := s.client.grpc.Infer(withKey(ctx, key), endless.request()); isRefusal(answer{}, err) {
					refused.Store(true)
				} else if ctx.Err() == nil {
					s.fail("%s: a call that fills the queue ended with %v", m.name, err)
				}
			})
			s.server.WaitFor(s.t, "a place at "+m.name, func() bool { return refused.Load() || gauge("vllm:num_requests_waiting") > waiting+maxSequences })
		}
	}
	s.server.WaitFor(s.t, "every slot of "+m.name, func() bool { return gauge("vllm:num_requests_running") == maxSequences })
	for _, r := range m.routes(s.client) {
		c := call{route: r, question: m.calls[0].question}
		got, err := c.send(s.ctx, func() {})
		assert.True(s.t, isRefusal(got, err), "%v: %v", &c, err)
	}
}
