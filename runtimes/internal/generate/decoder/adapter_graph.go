package decoder

import (
	"errors"
	"fmt"
	"sync"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
)

// adapting is how a graph without our operators comes to take adapters.
type adapting struct {
	// turn is held by a step, and by whoever changes what steps use.
	turn sync.Mutex
	file string
	open func(file string) (*program, error)
	// stack is nil until the first adapter has been loaded.
	stack   *adapterStack
	numbers int32
	// lost is why the decoder has no graph left.
	lost error
}

// loadStackable takes read to add an adapter's updates.
func (d *Decoder) loadStackable(sites []graph.Site, read func(add func(siteUpdate) error) error) (*Adapter, error) {
	d.turn.Lock()
	d.numbers++
	updates := stackedUpdates{stackable: &stackable{number: d.numbers, bySite: map[int][]stackPart{}}, target: d.cache.target}
	d.turn.Unlock()
	if err := read(updates.add); err != nil {
		return nil, err
	}
	d.turn.Lock()
	defer d.turn.Unlock()
	err := d.openAdapted(sites)
	if err == nil {
		updates.memory, err = d.host.Allocate(max(len(updates.bytes), 1))
	}
	if err != nil {
		return nil, err
	}
	copy(ort.Elements[byte](updates.memory), updates.bytes)
	adapter := updates.stackable
	return &Adapter{Bytes: int64(len(updates.bytes)), stackable: adapter, Free: func() {
		d.turn.Lock()
		defer d.turn.Unlock()
		d.stack.remove(adapter)
		adapter.memory.Free()
		adapter.memory = nil
	}}, nil
}

// openAdapted changes graphs between two steps. The device need not have room for both, and the cache stays.
func (d *Decoder) openAdapted(sites []graph.Site) error {
	if d.stack != nil || d.lost != nil {
		return d.lost
	}
	err := d.step.close()
	if err == nil {
		if d.step, err = d.open(graph.Adapted(d.file)); err == nil {
			d.stack = &adapterStack{sites: sites, target: d.cache.target, host: d.host, device: d.cache.allocator, lastUsed: map[*stackable]int{}}
			return nil
		}
	}
	if d.step, d.lost = d.open(d.file); d.lost != nil {
		d.lost = fmt.Errorf("the base model's graph could not be opened again, so load that model again: %w", d.lost)
	}
	return errors.Join(fmt.Errorf("graph did not open: %w", err), d.lost)
}

// prepare checks a step, starts its new states, and gives the graph its adapters. It needs the turn.
func (d *Decoder) prepare(rows []engine.Row) error {
	err := d.lost
	for i := 0; i < len(rows) && err == nil; i++ {
		err = d.check(&rows[i])
	}
	if err == nil {
		err = d.states.prepare(rows)
	}
	if err != nil || d.stack == nil {
		return err
	}
	return d.stack.ready(rows, d.step.binding)
}

// stackMemory is nil without a stack.
func (d *Decoder) stackMemory() *ort.Buffer {
	if d.stack == nil {
		return nil
	}
	return d.stack.memory
}

func (d *Decoder) closeStep() error {
	d.stackMemory().Free()
	if d.step == nil {
		return nil
	}
	return d.step.close()
}
