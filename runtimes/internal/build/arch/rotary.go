package arch

import (
	"maps"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

// rotary is a rotary position embedding (RoPE).
type rotary struct {
	// frequencies holds the angle per position of each pair of dimensions.
	frequencies []float64
	amplitude   float64
	positions   int
	// headSize may be more than the pairs that turn. The rest of a head is left as it is.
	headSize int
	// short, unless nil, is for a sequence that ends within its positions.
	short *rotary
}

// rotaryKeys are those of rope_parameters, or of rope_scaling.
var rotaryKeys = keys.Table{
	Applied: []string{
		"type", "rope_type", "rope_theta", "factor", "original_max_position_embeddings",
		"low_freq_factor", "high_freq_factor",
		"attention_factor", "beta_fast", "beta_slow", "truncate", "mscale", "mscale_all_dim",
	},
	// YaRN's own checkpoints have it, as a note.
	Harmless: []string{"finetuned"},
	Refused:  map[string][]string{"partial_rotary_factor": {"1"}, "long_factor": nil, "short_factor": nil, "mrope_section": nil},
}

// rotaryObject is the one in force. transformers 5 saves rope_parameters, but
// lets the older rope_scaling replace all of it, rope_theta too.
func (c *config) rotaryObject() *config {
	if scaling := c.object("rope_scaling"); len(scaling.values) > 0 {
		return scaling
	}
	return c.object("rope_parameters")
}

func (c *config) rotaryType() string { return c.text("rope_type", c.text("type", "default")) }

func newRotary(theta float64, size, positions int) rotary {
	r := rotary{frequencies: make([]float64, size/2), amplitude: 1, positions: positions, headSize: size}
	for i := range r.frequencies {
		// Rounded where transformers rounds: far positions magnify the last bit.
		exponent := float32(2*i) / float32(size)
		r.frequencies[i] = float64(1 / float32(math.Pow(theta, float64(exponent))))
	}
	return r
}

// readRotary reads one of c's objects, whose own theta wins.
func readRotary(c, scaling *config, theta float64, headSize, positions int) rotary {
	const originalKey = "original_max_position_embeddings"
	original := func() float64 { return c.positive(originalKey, scaling.positive(originalKey, float64(positions))) }
	theta = scaling.positive("rope_theta", theta)
	r := newRotary(theta, headSize, positions)

	table := rotaryKeys
	switch kind := scaling.rotaryType(); kind {
	case "default", "dynamic":
		// Dynamic scaling starts past max_position_embeddings, where our context ends.
	case "linear":
		r.slow(scaling.positive("factor", 0), func(int) float64 { return 1 })
	case "llama3":
		r.scaleAsLlama3(scaling, original())
	case "yarn":
		r.scaleAsYaRN(scaling, original(), theta)
	case "proportional":
		table = table.With(keys.Table{Applied: []string{"partial_rotary_factor"}})
		r.slow(scaling.positive("factor", 1), func(int) float64 { return 1 })
		// The pairs past this share do not turn.
		share := min(scaling.positive("partial_rotary_factor", 1), 1)
		clear(r.frequencies[int(share*float64(headSize))/2:])
	default:
		scaling.refuse("rope_type", "%q is not one of default, linear, dynamic, llama3, yarn and proportional", kind)
	}
	scaling.checkRotary(table)
	return r
}

func (c *config) checkRotary(table keys.Table) {
	c.fail(table.Check(c.values, keys.Writer{}))
	c.refuseAllBut(slices.AppendSeq(slices.Concat(table.Applied, table.Harmless), maps.Keys(table.Refused))...)
}

// slow moves each frequency towards its quotient by factor, by a share that is
// clamped to [0, 1].
func (r *rotary) slow(factor float64, share func(pair int) float64) {
	for i, frequency := range r.frequencies {
		s := min(max(share(i), 0), 1)
		r.frequencies[i] = frequency*(1-s) + frequency/factor*s
	}
}

// scaleAsLlama3 slows the pairs that turn few times over the original context.
func (r *rotary) scaleAsLlama3(c *config, original float64) {
	low, high := c.positive("low_freq_factor", 0), c.positive("high_freq_factor", 0)
	r.slow(c.positive("factor", 0), func(pair int) float64 {
		turns := original * r.frequencies[pair] / (2 * math.Pi)
		return (high - turns) / (high - low)
	})
}

// scaleAsYaRN does likewise, but ramps by pair, and raises the amplitude.
func (r *rotary) scaleAsYaRN(c *config, original, theta float64) {
	factor := c.positive("factor", float64(r.positions)/original)
	pairs := float64(len(r.frequencies))
	pairThatTurns := func(turns float64) float64 {
		return pairs * math.Log(original/(2*math.Pi*turns)) / math.Log(theta)
	}
	first, last := pairThatTurns(c.positive("beta_fast", 32)), pairThatTurns(c.positive("beta_slow", 1))
	// transformers does not look for this key in the object of one type of layer.
	if c.flag("truncate", !c.isNull("truncate")) || strings.HasSuffix(c.path, "_attention") {
		first, last = math.Floor(first), math.Ceil(last)
	}
	first, last = max(first, 0), min(last, 2*pairs-1)
	if first == last {
		last += 0.001
	}
	r.slow(factor, func(pair int) float64 { return (float64(pair) - first) / (last - first) })
	gain := func(weight float64) float64 { return 1 + 0.1*weight*math.Log(max(factor, 1)) }
	amplitude := gain(1)
	if over, under := c.number("mscale", 0), c.number("mscale_all_dim", 0); over != 0 && under != 0 {
		amplitude = gain(over) / gain(under)
	}
	r.amplitude = c.positive("attention_factor", amplitude)
	r.positions = max(r.positions, int(min(original*factor, maxSize)))
}

// scaleAsLongRoPE slows each pair by one factor in a sequence that fits the original context, and by another in a longer one.
func (r *rotary) scaleAsLongRoPE(c *config, original int) {
	stretch := max(c.positive("factor", float64(r.positions)/float64(original)), 1)
	r.amplitude = c.positive("attention_factor", math.Sqrt(1+math.Log(stretch)/math.Log(float64(original))))
	short := r.slowedBy(c, "short_factor")
	if r.positions <= original {
		*r = short
		return
	}
	*r = r.slowedBy(c, "long_factor")
	short.positions, r.short = original, &short
}

func (r rotary) slowedBy(c *config, key string) rotary {
	factors := c.numbers(key)
	if len(factors) != len(r.frequencies) || slices.Min(factors) <= 0 {
		c.refuse(key, "needs %d numbers above 0", len(r.frequencies))
		return r
	}
	for i, factor := range factors {
		factors[i] = float64(1 / (float32(factor) / float32(r.frequencies[i])))
	}
	r.frequencies = factors
	return r
}

// pairUp reorders the rows of a projection to heads, so that each dimension that turns
// lies half a head from its partner. Queries and keys are reordered alike, so scores do not change.
func (r rotary) pairUp(projection weights.Tensor) weights.Tensor {
	pairs, half := len(r.frequencies), r.headSize/2
	return weights.Picked(projection, projection.Shape()[0], func(row int) int {
		head, side, place := row-row%r.headSize, row%r.headSize/half, row%half
		if place < pairs {
			return head + side*pairs + place
		}
		return head + 2*pairs + side*(half-pairs) + place - pairs
	})
}

// tables stores the cosines and sines when they are first asked for.
func (r rotary) tables(g *graph.Decoder) func() (cos, sin graph.Value) {
	return r.tablesOf(g.Builder, cachedHead(r.headSize)/2)
}

// encoderTables are for heads that no cache pads.
func (r rotary) encoderTables(g *graph.Encoder) func() (cos, sin graph.Value) {
	return r.tablesOf(g.Builder, r.headSize/2)
}

func (r rotary) tablesOf(b *graph.Builder, pairs int) func() (cos, sin graph.Value) {
	// Our attention needs no columns for the pairs that do not turn. LongRoPE is applied outside it.
	if b.Kernels && r.short == nil {
		pairs = len(r.frequencies)
		for pairs > 1 && r.frequencies[pairs-1] == 0 && r.amplitude == 1 {
			pairs--
		}
	}
	return sync.OnceValues(func() (cos, sin graph.Value) {
		return b.Constant(r.table(math.Cos, pairs)), b.Constant(r.table(math.Sin, pairs))
	})
}

// table is wave (cosine or sine) of every position's angles. Pairs that pad a head do not turn.
// A short sequence's rows come first, if it has its own.
func (r rotary) table(wave func(float64) float64, pairs int) weights.Tensor {
	if short := r.short; short != nil {
		r.short = nil
		return weights.Stack(short.table(wave, pairs), r.table(wave, pairs))
	}
	return weights.Computed(func(index int) float32 {
		if index%pairs >= len(r.frequencies) {
			return float32(wave(0))
		}
		angle := float32(index/pairs) * float32(r.frequencies[index%pairs])
		return float32(r.amplitude * wave(float64(angle)))
	}, r.positions, pairs)
}
