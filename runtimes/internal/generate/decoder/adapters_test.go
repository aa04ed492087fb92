package decoder

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/lora"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
)

// tuned is an adapter's folder, with PEFT's answer to its base's first prompt.
type tuned struct {
	updates []lora.Update
	Prompt  []int32 `json:"prompt_ids"`
	Tokens  []int32
}

func readTuned(t *testing.T, name string) tuned {
	read := func(file string) []byte {
		data, err := os.ReadFile(filepath.Join(testdata, name, file))
		require.NoError(t, err)
		return data
	}
	var expected []tuned
	require.NoError(t, json.Unmarshal(read("expected.json"), &expected))
	if filepath.Dir(name) == "tiny" {
		return expected[0]
	}
	config, err := lora.ReadConfig(read("adapter_config.json"))
	require.NoError(t, err)
	paths, _ := filepath.Glob(filepath.Join(testdata, name, "adapter_model.*"))
	file, err := weights.Open([]weights.File{{Name: paths[0], Path: paths[0]}})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, file.Close()) })
	adapter, err := config.Read(file)
	require.NoError(t, err)
	expected[0].updates = adapter.Updates
	return expected[0]
}

// crowd decodes each of its members' prompts greedily, all in one batch.
type crowd struct {
	*testing.T
	*Fast
	dir    string
	prompt []int32
	rows   []engine.Row
	// got has each row's tokens so far.
	got [][]int32
}

func newCrowd(t *testing.T, base string) *crowd {
	dir, shape := convert(t, filepath.Join(testdata, "tiny", base), gathered)
	f, _, _ := openFast(t, dir, shape, gathered, ort.Device{})
	require.NoError(t, f.Resize(64))
	require.NoError(t, f.States().Resize(16))
	return &crowd{T: t, Fast: f, dir: dir, prompt: readTuned(t, "tiny/"+base).Prompt}
}

func (c *crowd) join(member tuned) (adapter *Adapter) {
	first := int32(4 * len(c.rows))
	row := engine.Row{Tokens: c.prompt, Blocks: []int32{first, first + 1, first + 2, first + 3}, StateSlot: int32(len(c.rows)), Wanted: 1}
	if member.updates != nil {
		var err error
		adapter, err = c.LoadAdapter(c.Context(), c.dir, member.updates)
		require.NoError(c, err)
		c.Cleanup(adapter.Free)
		row.Adapter = &engine.Adapter{Weights: adapter}
	}
	c.rows, c.got = append(c.rows, row), append(c.got, nil)
	return adapter
}

func (c *crowd) steps(count int) {
	for range count {
		logits, err := c.Fast.Run(c.rows)
		require.NoError(c, err)
		for i, own := range slices.Collect(slices.Chunk(logits, c.cache.shape.Vocabulary)) {
			token := int32(slices.Index(own, slices.Max(own)))
			c.got[i], c.rows[i].Past, c.rows[i].Tokens = append(c.got[i], token), c.rows[i].Past+len(c.rows[i].Tokens), []int32{token}
		}
	}
}

func TestStackedAdaptersJoinARunningBatchAndGivePEFTsTokens(t *testing.T) {
	for base, names := range map[string][]string{
		"llama": {"llama", "llama-default", "llama-patterns", "llama-one-layer"},
		"gpt2":  {"gpt2"}, "phi3": {"phi3"}, "gemma3": {"gemma3"}, "qwen3": {"qwen3"},
		"lfm2": {"lfm2"}, "qwen3_5_text": {"qwen3_5_text"}, "qwen3-moe": {"qwen3-moe"},
		"qwen3_5-moe": {"qwen3_5-moe"}, "gemma4": {"gemma4"},
	} {
		t.Run(base, func(t *testing.T) {
			c, members := newCrowd(t, base), []tuned{readTuned(t, "tiny/"+base)}
			for _, name := range names {
				members = append(members, readTuned(t, "adapters/"+name))
			}
			for _, member := range members {
				c.join(member)
				c.steps(3)
			}
			c.steps(6)
			for i, member := range members {
				assert.Equal(t, member.Tokens[:len(c.got[i])], c.got[i], i)
			}
		})
	}
}

func TestAStackedAdapterHarmsNoOtherRow(t *testing.T) {
	c, good, loud := newCrowd(t, "llama"), readTuned(t, "adapters/llama"), readTuned(t, "adapters/llama")
	for i := range loud.updates {
		loud.updates[i].Down = weights.Filled(float32(math.Inf(1)), loud.updates[i].Down.Shape()...)
	}
	c.join(good)
	leaving := c.join(loud)
	c.steps(1)
	c.rows[1].Tokens = []int32{0}
	leaving.Free()
	_, err := c.Fast.Run(c.rows)
	require.ErrorContains(t, err, "the adapter was unloaded")
	c.rows = c.rows[:1]
	c.steps(5)
	assert.Equal(t, good.Tokens[:6], c.got[0])

	loud.updates[0].Up = weights.Filled(float32(math.NaN()), loud.updates[0].Up.Shape()...)
	_, err = c.LoadAdapter(t.Context(), c.dir, loud.updates)
	assert.ErrorContains(t, err, "has a weight that is not finite")
}

func TestAnIdleAdapterLeavesTheStack(t *testing.T) {
	c := newCrowd(t, "llama")
	c.join(readTuned(t, "adapters/llama"))
	c.steps(1)
	require.Len(t, c.stack.lastUsed, 1)
	c.stack.step += idleSteps
	c.rows[0].Adapter = nil
	c.steps(1)
	assert.Empty(t, c.stack.lastUsed)
}

func TestTheBaseServesOnIfItsAdaptedGraphCannotOpen(t *testing.T) {
	c, base := newCrowd(t, "llama"), readTuned(t, "tiny/llama")
	c.join(base)
	c.steps(3)
	require.NoError(t, os.WriteFile(filepath.Join(c.dir, graph.Adapted(graph.ShortlistFile)), []byte("damaged"), 0o600))
	_, err := c.LoadAdapter(t.Context(), c.dir, readTuned(t, "adapters/llama").updates)
	require.ErrorContains(t, err, "graph did not open")
	c.steps(3)
	assert.Equal(t, base.Tokens[:6], c.got[0])
}
