package decoder

import (
	"errors"
	"fmt"
	"math"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// leastSlots spares a growing batch its first few moves, each of which costs every graph.
const leastSlots = 32

// results keeps a step's outputs on the device, each row in a slot, and fetches only what is asked for.
type results struct {
	host, device *ort.Allocator
	// length is that of a shortlist, or 0 if there are none.
	vocabulary, length int

	// lists has every slot's best logits, then their tokens, then their masses.
	logits, lists mirrored
	// slots counts those of this step, and slotOf has each wanted row's.
	slots  int
	slotOf []int

	shape  [2]int64
	listed []sample.Shortlist
}

// mirrored is a device's buffer, and a place to download it to.
type mirrored struct{ onDevice, onHost *ort.Buffer }

func (r *results) grow(m *mirrored, slotBytes int) error {
	bytes := max(r.slots, leastSlots) * slotBytes
	return errors.Join(grow(r.device, &m.onDevice, bytes), grow(r.host, &m.onHost, bytes))
}

func (m *mirrored) download(to, from, bytes int) ort.Copy {
	return ort.Copy{To: ort.Place{Buffer: m.onHost, Offset: to}, From: ort.Place{Buffer: m.onDevice, Offset: from}, Bytes: bytes}
}

func (r *results) listBytes() int { return 4 * (2*r.length + 1) }

// start makes room for a step, whose wanted rows take the first slots unless they are placed.
func (r *results) start(wanted, slots int) error {
	r.slots, r.slotOf = slots, r.slotOf[:0]
	for slot := range wanted {
		r.slotOf = append(r.slotOf, slot)
	}
	return errors.Join(r.grow(&r.logits, 4*r.vocabulary), r.grow(&r.lists, r.listBytes()))
}

// place notes that a part's rows are in the slots from first on.
func (r *results) place(p part, first int) {
	for i, start := range p.starts {
		for n := range p.rows[i].Wanted {
			r.slotOf[start+n] = first
			first++
		}
	}
}

// bind has the next run write so many slots.
func (r *results) bind(binding *ort.Binding, first, count int) error {
	output := func(name string, buffer *ort.Buffer, start int, element onnxpb.DataType, width int) error {
		r.shape = [2]int64{int64(count), int64(width)}
		return binding.Output(name, ort.Region{Buffer: buffer, Offset: 4 * (start + first*width), Element: element, Shape: r.shape[:]})
	}
	err := output(graph.OutputLogits, r.logits.onDevice, 0, onnxpb.DataType_FLOAT, r.vocabulary)
	if r.length == 0 {
		return err
	}
	return errors.Join(err,
		output(graph.OutputBestLogits, r.lists.onDevice, 0, onnxpb.DataType_FLOAT, r.length),
		output(graph.OutputBestTokens, r.lists.onDevice, r.slots*r.length, onnxpb.DataType_INT32, r.length),
		output(graph.OutputMass, r.lists.onDevice, 2*r.slots*r.length, onnxpb.DataType_FLOAT, 1))
}

func (r *results) queueDownload(stream *ort.Stream) error {
	if r.length == 0 || len(r.slotOf) == 0 {
		return nil
	}
	return stream.Copy(r.lists.download(0, 0, r.slots*r.listBytes()))
}

// shortlists reads a download that is done.
func (r *results) shortlists() []sample.Shortlist {
	if r.length == 0 {
		return nil
	}
	floats, tokens := ort.Elements[float32](r.lists.onHost), ort.Elements[int32](r.lists.onHost)[r.slots*r.length:]
	masses := floats[2*r.slots*r.length:]
	r.listed = r.listed[:0]
	for _, slot := range r.slotOf {
		best := floats[slot*r.length:][:r.length]
		r.listed = append(r.listed, sample.Shortlist{
			Logits: best, Tokens: tokens[slot*r.length:][:r.length],
			Total: float32(float64(best[0]) + math.Log(float64(masses[slot]))), Vocabulary: r.vocabulary,
		})
	}
	return r.listed
}

// fetch gives each wanted row a place of its own on the host, so calls for different rows may overlap.
func (r *results) fetch(first, count int) ([]float32, error) {
	var copies []ort.Copy
	rowBytes := 4 * r.vocabulary
	for row := first; row < first+count; row++ {
		if row > first && r.slotOf[row] == r.slotOf[row-1]+1 {
			copies[len(copies)-1].Bytes += rowBytes
		} else {
			copies = append(copies, r.logits.download(row*rowBytes, r.slotOf[row]*rowBytes, rowBytes))
		}
	}
	if err := r.device.Copy(copies...); err != nil {
		return nil, fmt.Errorf("fetch logits: %w", err)
	}
	return ort.Elements[float32](r.logits.onHost)[first*r.vocabulary:][:count*r.vocabulary], nil
}

func (r *results) free() {
	for _, buffer := range []*ort.Buffer{r.logits.onDevice, r.logits.onHost, r.lists.onDevice, r.lists.onHost} {
		buffer.Free()
	}
}
