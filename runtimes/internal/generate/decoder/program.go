package decoder

import (
	"errors"
	"fmt"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// program is a loaded graph, and the memory that its inputs are bound to.
type program struct {
	session *ort.Session
	binding *ort.Binding
	host    *ort.Allocator
	cache   *cache
	states  *states
	// These versions are the ones that are bound.
	cacheVersion, statesVersion int
	feeds                       []feed
	// values holds a run's inputs, end to end. They go to onHost, and for a GPU on to onDevice.
	values           []int32
	onHost, onDevice *ort.Buffer
	// features has a source that is a spectrogram.
	features mirrored
	// upload is nil on the CPU.
	upload func(...ort.Copy) error
}

// feed is an input that the graph has, and its place in this run's values.
type feed struct {
	input
	start int
	shape []int64
}

func (d *Decoder) openProgram(path string, options ort.SessionOptions) (*program, error) {
	session, err := ort.Open(path, options)
	if err != nil {
		return nil, err
	}
	binding, err := session.NewBinding()
	if err != nil {
		return nil, errors.Join(err, session.Close())
	}
	p := &program{session: session, binding: binding, host: d.host, cache: &d.cache, states: &d.states}
	if options.Device.CUDA {
		if p.upload = d.cache.allocator.Copy; options.Stream != nil {
			p.upload = options.Stream.Copy
		}
	}
	for _, input := range inputs {
		if binding.HasInput(input.name) {
			p.feeds = append(p.feeds, feed{input: input})
		}
	}
	return p, nil
}

func (p *program) run(b batch) error {
	if err := p.load(b); err != nil {
		return err
	}
	return p.binding.Run()
}

// load binds a batch's inputs. The last run must be done with its own.
func (p *program) load(b batch) error {
	if p.cacheVersion != p.cache.version {
		if err := p.cache.bind(p.binding); err != nil {
			return err
		}
		p.cacheVersion = p.cache.version
	}
	if p.statesVersion != p.states.version {
		if err := p.states.bind(p.binding); err != nil {
			return err
		}
		p.statesVersion = p.states.version
	}
	b.shortContext = p.cache.shape.ShortContext
	p.fill(b)
	return p.bindInputs()
}

func (p *program) fill(b batch) {
	// Kernels may take a tensor to start on a multiple of 64 bytes.
	var padding [16]int32
	p.values = p.values[:0]
	for i := range p.feeds {
		f := &p.feeds[i]
		f.start = len(p.values)
		p.values = f.fill(b, p.values)
		if count, rows := int64(len(p.values)-f.start), int64(len(b.rows)); f.isMatrix {
			f.shape = append(f.shape[:0], rows, count/rows)
		} else {
			f.shape = append(f.shape[:0], count)
		}
		p.values = append(p.values, padding[:-len(p.values)&(len(padding)-1)]...)
	}
}

// bindInputs uploads a GPU's inputs itself. Binding host memory would queue
// each copy on a stream of the calling thread's, which the run does not wait
// for if the goroutine has moved to another.
func (p *program) bindInputs() error {
	bytes := 4 * len(p.values)
	if err := grow(p.host, &p.onHost, bytes); err != nil {
		return err
	}
	copy(ort.Elements[int32](p.onHost), p.values)
	if p.upload != nil {
		// Few steps outgrow this, and captured graphs do not survive a move.
		const leastBytes = 256 << 10
		if err := grow(p.cache.allocator, &p.onDevice, max(bytes, leastBytes)); err != nil {
			return err
		}
		if err := p.upload(ort.Copy{To: ort.Place{Buffer: p.onDevice}, From: ort.Place{Buffer: p.onHost}, Bytes: bytes}); err != nil {
			return err
		}
	}
	for _, f := range p.feeds {
		region := ort.Region{Buffer: p.onHost, Offset: 4 * f.start, Element: onnxpb.DataType_INT32, Shape: f.shape}
		if p.binding.ReadsOnDevice(f.name) {
			region.Buffer = p.onDevice
		}
		if err := p.binding.Input(f.name, region); err != nil {
			return err
		}
	}
	return nil
}

// bindFeatures readies the spectrogram of the next run.
func (p *program) bindFeatures(features []float32) error {
	frames, bins, bytes := p.cache.shape.SourceFrames, p.cache.shape.SourceBins, 4*len(features)
	if len(features) != frames*bins {
		return fmt.Errorf("%d features are not %d frames of %d", len(features), frames, bins)
	}
	if err := grow(p.host, &p.features.onHost, bytes); err != nil {
		return err
	}
	copy(ort.Elements[float32](p.features.onHost), features)
	region := ort.Region{Buffer: p.features.onHost, Element: onnxpb.DataType_FLOAT, Shape: []int64{int64(frames), int64(bins)}}
	if p.upload != nil {
		if err := grow(p.cache.allocator, &p.features.onDevice, bytes); err != nil {
			return err
		}
		region.Buffer = p.features.onDevice
		if err := p.upload(ort.Copy{To: ort.Place{Buffer: region.Buffer}, From: ort.Place{Buffer: p.features.onHost}, Bytes: bytes}); err != nil {
			return err
		}
	}
	return p.binding.Input(graph.InputFeatures, region)
}

// grow replaces a buffer that is missing or too small.
func grow(allocator *ort.Allocator, buffer **ort.Buffer, bytes int) (err error) {
	if bytes = max(bytes, 1); (*buffer).Size() < bytes {
		(*buffer).Free()
		*buffer, err = allocator.Allocate(bytes + bytes/2)
	}
	return err
}

func (p *program) close() error {
	for _, buffer := range []*ort.Buffer{p.onHost, p.onDevice, p.features.onHost, p.features.onDevice} {
		buffer.Free()
	}
	return errors.Join(p.binding.Close(), p.session.Close())
}
