package graph

import (
	"math"
	"slices"
	"strconv"

	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// InputStateSlots is int32 [rows]: the slot of the recurrent state that each row reads and updates.
// Without our own operators, every row of such a run has as many new tokens.
const InputStateSlots = "state_slots"

// MostTaps repeats kernels/recurrent.h, as does matrixColumns.
const (
	MostTaps      = 16
	matrixColumns = 32
)

// StateShape is what a decoder's recurrent layers carry from token to token. Most have none.
type StateShape struct {
	Layers int
	// Each layer convolves so many channels, and keeps the last Taps - 1 inputs.
	Channels, Taps int
	// With the delta rule, it also keeps a matrix for each head.
	Heads, KeySize, ValueSize int
}

// Tensors gives the shape of one slot in each of the state's tensors. They are float32
// whatever the target, since rounding would add up over a sequence. A sequence starts from zeros.
func (s StateShape) Tensors(target Target) [][]int {
	layer := [][]int{{s.Taps - 1, s.Channels}}
	if columns := s.ValueSize; s.Heads > 0 {
		if target.Kernels {
			columns = parts(columns, matrixColumns) * matrixColumns
		}
		layer = append(layer, []int{s.Heads, s.KeySize, columns})
	}
	return slices.Repeat(layer, s.Layers)
}

// StateNames names one of the state's tensors as an input and as an output, which must be bound to the same memory.
func StateNames(tensor int) (past, present string) {
	return "past.state." + strconv.Itoa(tensor), "present.state." + strconv.Itoa(tensor)
}

// recurrence is how far a graph has got with its state.
type recurrence struct {
	// undeclared are the tensors that no layer has taken yet, and declared counts the others.
	undeclared [][]int
	declared   int
	// slots is the input, targets has it as ScatterND takes it, and rows is its shape.
	slots, targets, rows Value
}

func (b *Builder) newRecurrence(shape StateShape) recurrence {
	if shape.Layers == 0 {
		return recurrence{}
	}
	r := recurrence{undeclared: shape.Tensors(b.Target), slots: b.indexInput(InputStateSlots, "rows")}
	if !b.Kernels {
		r.targets, r.rows = b.widePlaces(r.slots), b.op("Shape", []Value{r.slots})
	}
	return r
}

// declareState leaves it to the caller to add a node that gives present.
func (d *Decoder) declareState() (past, present Value) {
	dims := []Dim{"states"}
	for _, size := range d.state.undeclared[0] {
		dims = append(dims, size)
	}
	input, output := StateNames(d.state.declared)
	d.state.undeclared, d.state.declared = d.state.undeclared[1:], d.state.declared+1
	d.graph.Output = append(d.graph.Output, valueInfo(output, onnxpb.DataType_FLOAT, dims))
	return d.Input(input, onnxpb.DataType_FLOAT, dims...), Value{output}
}

// kernelWithState adds one of our operators, which updates the next tensor where it lies.
func (d *Decoder) kernelWithState(op string, x Value, more []Value, attributes ...*onnxpb.Attribute) Value {
	past, present := d.declareState()
	y := d.newValue(op)
	d.node(kernelDomain, op, append([]Value{x, past, {InputRowStarts}, d.state.slots}, more...), []Value{y, present}, attributes...)
	return y
}

// libraryWithState adds one of ONNX Runtime's, whose fourth input and second output are a
// copy of the rows' slots. All are read before any is written, so padding may repeat a row.
func (d *Decoder) libraryWithState(op string, inputs []Value, attributes ...*onnxpb.Attribute) Value {
	past, present := d.declareState()
	y, updated := d.newValue(op), d.newValue("state")
	d.node(contribDomain, op, slices.Insert(inputs, 3, d.Rows(past, d.state.slots)), []Value{y, updated}, attributes...)
	d.node("", "ScatterND", []Value{past, d.state.targets, updated}, []Value{present})
	return y
}

// byRow gives x the shape [rows, new tokens, width].
func (d *Decoder) byRow(x Value, width int) Value {
	return d.op("Reshape", []Value{x, d.op("Concat", []Value{d.state.rows, d.ints(-1, width)}, intAttribute("axis", 0))})
}

// splitEvenly divides the last axis.
func (b *Builder) splitEvenly(x Value, count int) []Value {
	pieces := make([]Value, count)
	for i := range pieces {
		pieces[i] = b.newValue("piece")
	}
	b.node("", "Split", []Value{x}, pieces, intAttribute("axis", -1), intAttribute("num_outputs", count))
	return pieces
}

// Convolution is causal, and takes each channel apart. Weight is [channels, 1, taps]; Bias may be nil.
type Convolution struct{ Weight, Bias weights.Tensor }

// GatedConvolution is the next recurrent layer, as LFM2 has it. x is three parts side by side.
// The product of the first and the last is convolved, and the second multiplies the result.
func (d *Decoder) GatedConvolution(x Value, c Convolution) Value {
	if d.Kernels {
		return d.kernelConvolution(x, c, intAttribute("gated", 1))
	}
	thirds := d.splitEvenly(d.Float32(x), 3)
	y := d.libraryConvolution(d.Mul(thirds[0], thirds[2]), c, "none")
	return d.FromFloat32(d.Mul(thirds[1], d.Reshape(y, -1, d.shape.State.Channels)))
}

// kernelConvolution ends in SiLU unless it is gated.
func (d *Decoder) kernelConvolution(x Value, c Convolution, attributes ...*onnxpb.Attribute) Value {
	byTap := weights.Transpose(weights.Reshaped(c.Weight, d.shape.State.Channels, d.shape.State.Taps))
	return d.kernelWithState("Convolution", x, []Value{d.Constant(byTap), d.Constant(c.Bias)}, attributes...)
}

// libraryConvolution is in float32, and gives [rows, new tokens, channels].
func (d *Decoder) libraryConvolution(x Value, c Convolution, activation string) Value {
	return d.InFloat32(func() Value {
		return d.libraryWithState("CausalConvWithState", []Value{d.byRow(x, d.shape.State.Channels), d.Constant(c.Weight), d.Constant(c.Bias)},
			intAttribute("channels_last", 1), textAttribute("activation", activation))
	})
}

// DeltaNet is a layer of linear attention by the gated delta rule, which kernels/recurrent.h spells out.
type DeltaNet struct {
	// Joined gives the queries, keys and values, which are convolved and go through SiLU.
	Joined      Linear
	Convolution Convolution
	// KeyHeads is how many heads the queries and keys have.
	KeyHeads int
	// Rate and Decay have an output for each head of values, and so do the two vectors.
	Rate, Decay              Linear
	LogDecayScale, DecayBias weights.Tensor
	// Each head's result is normalized, and multiplied by the SiLU of Gate's.
	Norm Norm
	Gate Linear
}

// DeltaNet adds the next recurrent layer, up to its last projection.
func (d *Decoder) DeltaNet(x Value, layer DeltaNet) Value {
	joined, gates := d.Linear(x, layer.Joined), d.Linear(x, layer.Gate)
	// These few outputs steer all that a head remembers, so they are never quantized.
	steps := d.unquantized(x, Fuse(layer.Rate, layer.Decay))
	scales := d.floats(weights.Mapped(layer.LogDecayScale, func(v float32) float32 { return -float32(math.Exp(float64(v))) }), onnxpb.DataType_FLOAT)
	biases, gain := d.floats(layer.DecayBias, onnxpb.DataType_FLOAT), d.floats(layer.Norm.Weight, onnxpb.DataType_FLOAT)
	epsilon := floatAttribute("epsilon", layer.Norm.Epsilon)
	if d.Kernels {
		return d.kernelWithState("DeltaRule", d.kernelConvolution(joined, layer.Convolution), []Value{gates, steps, scales, biases, gain},
			intAttribute("heads", layer.KeyHeads), epsilon)
	}

	s := d.shape.State
	keyWidth, width := layer.KeyHeads*s.KeySize, s.Heads*s.ValueSize
	joined = d.libraryConvolution(d.Float32(joined), layer.Convolution, "silu")
	// Two slices of one value would be fused into an unequal Split, which a CUDA graph cannot hold.
	unscaled := d.Columns(d.Reshape(joined, -1, s.Channels), 0, 2*keyWidth)
	values := d.op("Slice", []Value{joined, d.ints(2 * keyWidth), d.ints(s.Channels), d.ints(2)})
	queriesAndKeys := d.splitEvenly(d.byRow(d.unitLength(unscaled, s.KeySize), 2*keyWidth), 2)
	ratesAndDecays := d.splitEvenly(d.byRow(d.Float32(steps), 2*s.Heads), 2)
	logDecays, rates := d.newValue("decay"), d.newValue("rate")
	d.node(contribDomain, "LinearAttentionGate", []Value{ratesAndDecays[1], biases, scales, ratesAndDecays[0]}, []Value{logDecays, rates})
	y := d.libraryWithState("LinearAttention", append(queriesAndKeys, values, logDecays, rates),
		intAttribute("q_num_heads", layer.KeyHeads), intAttribute("kv_num_heads", s.Heads))
	return d.FromFloat32(d.opOf(contribDomain, "GatedRMSNorm", []Value{d.Reshape(y, -1, width), gain, d.Float32(gates)}, epsilon))
}

func (b *Builder) unquantized(x Value, layer Linear) Value {
	defer func(bits int) { b.Bits = bits }(b.Bits)
	b.Bits = 0
	return b.Linear(x, layer)
}

// unitLength scales each head of a float32 x to length 1, and gives one head in each row.
func (b *Builder) unitLength(x Value, size int) Value {
	const leastSquare = 1e-6
	norm := Norm{Weight: weights.Filled(float32(1/math.Sqrt(float64(size))), size), Epsilon: leastSquare / float64(size)}
	return b.InFloat32(func() Value { return b.Norm(b.Reshape(x, -1, size), norm) })
}
