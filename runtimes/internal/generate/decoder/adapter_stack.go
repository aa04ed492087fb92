package decoder

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// idleSteps is how long an adapter stays in the stack unused. Every row pays for all that are there.
const idleSteps = 1024

// stackable is an adapter in the host's memory, as the parts of a stack.
type stackable struct {
	number int32
	// memory is nil once it is freed.
	memory *ort.Buffer
	bySite map[int][]stackPart
}

// stackPart is one update: its rank, and where its owners, down and up matrices start.
type stackPart struct {
	rank   int
	starts [3]int
}

// adapterStack has the adapters of recent steps on the device, as [graph.StackNames] describes them.
type adapterStack struct {
	sites        []graph.Site
	target       graph.Target
	host, device *ort.Allocator
	// memory is nil if the stack must be built again.
	memory *ort.Buffer
	// lastUsed has the step in which each member last ran.
	lastUsed map[*stackable]int
	step     int
}

// stackedUpdates gathers an adapter's parts as they are read.
type stackedUpdates struct {
	*stackable
	target graph.Target
	bytes  []byte
}

func (s *stackedUpdates) add(u siteUpdate) (err error) {
	up := make([]float32, u.rank*u.site.Columns)
	for _, stretch := range u.stretches {
		for i := range stretch.Count {
			for j, value := range u.up[(stretch.Output+i)*u.rank:][:u.rank] {
				up[j*u.site.Columns+stretch.Column+i] = u.scale * value
			}
		}
	}
	// Other adapters' rows multiply these by zero.
	if slices.ContainsFunc(up, func(v float32) bool { return !(math.Abs(float64(v)) < 1e38) }) {
		return errors.New("has a weight that is not finite")
	}
	part := stackPart{rank: u.rank}
	part.starts[0] = len(s.bytes)
	for range u.rank {
		s.bytes = binary.LittleEndian.AppendUint32(s.bytes, uint32(s.number))
	}
	for i, matrix := range [][]float32{u.down, up} {
		part.starts[i+1] = len(s.bytes)
		if s.bytes, err = s.target.AppendFloats(s.bytes, matrix); err != nil {
			return fmt.Errorf("cannot be stored: %w", err)
		}
	}
	s.bySite[u.number] = append(s.bySite[u.number], part)
	return nil
}

// ready puts the rows' adapters in the stack, and binds it.
func (s *adapterStack) ready(rows []engine.Row, binding *ort.Binding) error {
	s.step++
	for _, row := range rows {
		if row.Adapter == nil {
			continue
		}
		adapter := row.Adapter.Weights.(*Adapter).stackable
		if adapter.memory == nil {
			return errors.New("the adapter was unloaded")
		}
		if s.lastUsed[adapter] == 0 {
			s.free()
		}
		s.lastUsed[adapter] = s.step
	}
	for adapter, step := range s.lastUsed {
		if s.step-step > idleSteps {
			s.remove(adapter)
		}
	}
	if s.memory != nil {
		return nil
	}
	err := s.build(binding)
	if err != nil {
		// The rows then run one by one, and only an adapter that has no room fails.
		s.free()
		clear(s.lastUsed)
	}
	return err
}

func (s *adapterStack) remove(adapter *stackable) {
	if s.lastUsed[adapter] > 0 {
		delete(s.lastUsed, adapter)
		s.free()
	}
}

func (s *adapterStack) free() {
	s.memory.Free()
	s.memory = nil
}

// rankBytes is what one rank takes in each of a site's inputs.
func (s *adapterStack) rankBytes(site graph.Site) [3]int {
	return [3]int{4, site.Inputs * s.target.Float.Size(), site.Columns * s.target.Float.Size()}
}

// build starts the memory with zeros, which are one rank for each site that no member changes.
func (s *adapterStack) build(binding *ort.Binding) error {
	const alignment = 256
	size := 0
	for _, site := range s.sites {
		bytes := s.rankBytes(site)
		size = max(size, slices.Max(bytes[:]))
	}
	zeros, err := s.host.Allocate(size)
	if err != nil {
		return err
	}
	defer zeros.Free()
	clear(ort.Elements[byte](zeros))
	copies, regions := []ort.Copy{{From: ort.Place{Buffer: zeros}, Bytes: size}}, map[string]ort.Region{}
	members := slices.SortedFunc(maps.Keys(s.lastUsed), func(a, b *stackable) int { return int(a.number - b.number) })
	for number, site := range s.sites {
		owners, down, up := graph.StackNames(number)
		for i, name := range []string{owners, down, up} {
			size = (size + alignment - 1) / alignment * alignment
			region, ranks := ort.Region{Offset: size, Element: s.target.Float}, 0
			for _, member := range members {
				for _, part := range member.bySite[number] {
					bytes := part.rank * s.rankBytes(site)[i]
					copies = append(copies, ort.Copy{To: ort.Place{Offset: size}, From: ort.Place{Buffer: member.memory, Offset: part.starts[i]}, Bytes: bytes})
					size, ranks = size+bytes, ranks+part.rank
				}
			}
			if ranks == 0 {
				region.Offset, ranks = 0, 1
			}
			if region.Shape = []int64{int64(ranks), int64([]int{1, site.Inputs, site.Columns}[i])}; name == owners {
				region.Element, region.Shape = onnxpb.DataType_INT32, region.Shape[:1]
			}
			regions[name] = region
		}
	}
	if s.memory, err = s.device.Allocate(size); err != nil {
		return err
	}
	for i := range copies {
		copies[i].To.Buffer = s.memory
	}
	for name, region := range regions {
		region.Buffer = s.memory
		if err := binding.Input(name, region); err != nil {
			return err
		}
	}
	return s.device.Copy(copies...)
}

func (b batch) adapters(values []int32) []int32 {
	for _, row := range b.rows {
		var number int32
		if row.Adapter != nil {
			number = row.Adapter.Weights.(*Adapter).stackable.number
		}
		for range row.Tokens {
			values = append(values, number)
		}
	}
	return values
}
