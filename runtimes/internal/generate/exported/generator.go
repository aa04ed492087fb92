// Package exported runs, for the engine, a text generator that Optimum or
// transformers.js exported. Each sequence runs on its own, so neither padding
// nor a neighbour's quantization scales can change its answer.
package exported

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/x448/float16"

	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/kv"
	v2 "github.com/ortserve/ortserve/v2"
)

// Generator is an unpaged [engine.Model] over an export's graphs.
type Generator struct {
	// Vocabulary is the width of the logits, and TokenBytes what a token of the
	// cache costs in the host's memory.
	Vocabulary int
	TokenBytes int64
	// ReadsChunks is false if a prompt is best read in one run, because after
	// its first a sequence takes one token a run.
	ReadsChunks bool

	encoder      *Graph
	first, later phase
	// blank has the caches that the first phase takes.
	blank  map[string]v2.Tensor
	logits []float32
}

// phase is a graph, the caches that it fills, and the outputs to ask of it:
// the logits, and then one for each of those caches.
type phase struct {
	*Graph
	caches, wanted []string
}

// state is one sequence. Nothing that it points to is ever written again, so
// beams share what they have in common.
type state struct {
	tokens []int32
	source int
	// held has the source's states, and the caches after the first cached tokens.
	held   map[string]v2.Tensor
	cached int
	// logits follow the last of tokens. They are nil if none were wanted.
	logits []float32
}

// New runs one token, to check the graphs and to size them. encoder may be
// nil. heads is for a cache that counts attention heads in its first dimension.
func New(encoder, first, later *Graph, heads int) (*Generator, error) {
	g := &Generator{
		encoder: encoder, blank: map[string]v2.Tensor{},
		first: phase{Graph: first, wanted: []string{outputLogits}}, later: phase{Graph: later, wanted: []string{outputLogits}},
	}
	if !slices.Contains(first.outputs, outputLogits) {
		return nil, fmt.Errorf("%s has no output %q; export the model for a task that generates text", first.name, outputLogits)
	}
	for _, in := range later.inputs {
		if !in.isCache() {
			continue
		}
		err := g.first.fill(in.name)
		if err == nil && !isOfSource(in.name) {
			err = g.later.fill(in.name)
		}
		if err == nil && first == later {
			g.blank[in.name], err = in.empty(heads)
		}
		if err != nil {
			return nil, err
		}
	}
	g.ReadsChunks = g.HasCache() && first == later && !first.has(inputUseCache)
	return g, g.measure()
}

func (p *phase) fill(cache string) error {
	output, err := p.outputFor(cache)
	p.caches, p.wanted = append(p.caches, cache), append(p.wanted, output)
	return err
}

// HasCache is false for an export that reads the whole text again for each token.
func (g *Generator) HasCache() bool { return len(g.later.caches) > 0 }

func (g *Generator) measure() error {
	rows := []engine.Row{{Tokens: []int32{0}, Source: []int32{0}, Wanted: 1}}
	if g.encoder != nil {
		if err := g.Encode(&rows[0]); err != nil {
			return err
		}
	}
	logits, err := g.Run(rows)
	if err != nil {
		return err
	}
	const idBytes = 4
	own, source := idBytes, 0
	for name, tensor := range rows[0].State.(state).held {
		if isOfSource(name) || name == inputSourceStates {
			source += len(tensor.Data)
		} else {
			own += len(tensor.Data)
		}
	}
	// Each run makes a new cache, and the old one waits for the collector.
	g.Vocabulary, g.TokenBytes = len(logits), 2*int64(max(own, source))
	return nil
}

// Resize implements [engine.Model]. The blocks only count memory.
func (g *Generator) Resize(int) error {
	g.logits = nil
	return nil
}

// Copy implements [engine.Model].
func (*Generator) Copy([]kv.Copy) error { return nil }

// Encode implements [engine.Model].
func (g *Generator) Encode(row *engine.Row) error {
	states, err := g.encoder.run(step{tokens: row.Source}, nil, []string{outputStates})
	if err == nil {
		row.State = state{source: len(row.Source), held: map[string]v2.Tensor{inputSourceStates: states[0]}}
	}
	return err
}

// Run implements [engine.Model].
func (g *Generator) Run(rows []engine.Row) ([]float32, error) {
	g.logits = g.logits[:0]
	for i, row := range rows {
		s, _ := row.State.(state)
		if err := g.advance(&s, row.Past, row.Tokens, row.Wanted); err != nil {
			return nil, err
		}
		rows[i].State = s
	}
	return g.logits, nil
}

// advance puts tokens after the state's first kept ones, and adds to g.logits
// the rows that follow the last wanted of them.
func (g *Generator) advance(s *state, kept int, tokens []int32, wanted int) error {
	// A sequence that sat a step out reads its last token again.
	if s.logits != nil && wanted == 1 && len(tokens) == 1 && slices.Equal(s.tokens[kept:], tokens) {
		g.logits = append(g.logits, s.logits...)
		return nil
	}
	// A cache cannot be cut short, since only the graph knows its layout.
	if s.cached != kept || !g.HasCache() {
		s.cached = 0
	}
	s.tokens, s.logits = slices.Concat(s.tokens[:kept], tokens), nil
	start := len(g.logits)
	for s.cached < len(s.tokens) {
		p, next, held := g.later, s.tokens[s.cached:], map[string]v2.Tensor{}
		if maps.Copy(held, s.held); s.cached == 0 {
			p = g.first
			maps.Copy(held, g.blank)
		} else if !g.ReadsChunks {
			next = next[:1]
		}
		results, err := p.run(step{tokens: next, cached: s.cached, source: s.source}, held, p.wanted)
		if err != nil {
			return err
		}
		for i, name := range p.caches {
			held[name] = results[1+i]
		}
		s.held, s.cached = held, s.cached+len(next)
		if rows := min(wanted-(len(s.tokens)-s.cached), len(next)); rows > 0 {
			if err := g.keepLogits(results[0], rows); err != nil {
				return fmt.Errorf("%s: %w", p.name, err)
			}
		}
	}
	if wanted > 0 {
		s.logits = slices.Clone(g.logits[len(g.logits)-(len(g.logits)-start)/wanted:])
	}
	return nil
}

// keepLogits appends the last rows of a run's logits to g.logits.
func (g *Generator) keepLogits(logits v2.Tensor, rows int) error {
	shape := logits.Shape
	if len(shape) != 3 || shape[0] != 1 || shape[1] < int64(rows) || shape[2] < 1 {
		return fmt.Errorf("its logits have the shape %v, not [1, tokens, vocabulary]", shape)
	}
	logits.Shape = []int64{int64(rows), shape[2]}
	logits.Data = logits.Data[len(logits.Data)-rows*int(shape[2])*logits.Datatype.Size():]
	if logits.Datatype == v2.FP16 {
		for half := range slices.Chunk(logits.Data, 2) {
			g.logits = append(g.logits, float16.Frombits(binary.LittleEndian.Uint16(half)).Float32())
		}
		return nil
	}
	values, err := v2.Values[float32](logits)
	g.logits = append(g.logits, values...)
	return err
}
