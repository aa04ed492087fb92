package lifecycle

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/ortserve/ortserve/models/internal/catalog"
	"github.com/ortserve/ortserve/models/internal/folder"
	"github.com/ortserve/ortserve/models/internal/settings"
	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

const (
	// settleTime is how long files must keep still to be taken for complete.
	settleTime = 250 * time.Millisecond
	// maxAttempts bounds the loads of a model whose files keep changing.
	maxAttempts = 3
	// watchInterval is how often a load looks at its files again.
	watchInterval = time.Second
	// pythonSlotTime is how long a load that runs Python, which may hang, keeps others waiting.
	pythonSlotTime = 5 * time.Second
)

var errChanged = errors.New("changed while the model was loading; load again once the copy is complete")

// stamp is the state of an entry's settings and files at one moment.
type stamp struct {
	digest [sha256.Size]byte
	// files is nil for a Hub model, which counts as unchanged while its id is.
	files *folder.Snapshot
	// handler is nil unless the entry has a Handler, which the digest covers.
	handler *folder.Snapshot
	// tokenizer is nil unless the entry has a Tokenizer.
	tokenizer *folder.Snapshot
	// base is nil unless the entry is an adapter that asked to share its base.
	base *sharedBase
}

func stampOf(ctx context.Context, entry *catalog.Entry) *stamp {
	s := &stamp{digest: entry.Digest()}
	if entry.Files != nil {
		s.files = entry.Files.Snapshot(ctx, entry.File)
	}
	if entry.Tokenizer != nil {
		s.tokenizer = entry.Tokenizer.Snapshot(ctx, "")
	}
	if entry.Handler != nil {
		s.handler = entry.Handler.Snapshot(ctx, "")
	}
	return s
}

func (s *stamp) matches(ctx context.Context, entry *catalog.Entry) bool {
	if s.digest != entry.Digest() || (s.files == nil) != (entry.Files == nil) {
		return false
	}
	return s.changedFile(ctx, entry) == ""
}

func (s *stamp) changedFile(ctx context.Context, entry *catalog.Entry) (name string) {
	if s.files != nil {
		name = s.files.Changed(ctx, entry.Files)
	}
	if name == "" && s.tokenizer != nil {
		name = s.tokenizer.Changed(ctx, entry.Tokenizer)
	}
	if name == "" && s.handler != nil {
		name = s.handler.Changed(ctx, entry.Handler)
	}
	return name
}

// reconcile runs a load, and runs it again if its files were caught in the
// middle of a copy that has since ended.
func (r *Registry) reconcile(ctx context.Context, m *model, l *load) error {
	for attempt := 1; ; attempt++ {
		err := r.loadVersions(ctx, m, l)
		if !errors.Is(err, errChanged) || attempt == maxAttempts {
			return err
		}
		before := stampsOf(ctx, r.rescan().Models[m.name])
		if !r.pause(ctx, settleTime) {
			return err
		}
		entries := r.rescan().Models[m.name]
		if len(entries) == 0 || !allMatch(ctx, before, entries) {
			return err
		}
		r.mu.Lock()
		l.entries = entries
		r.mu.Unlock()
	}
}

// loadVersions loads the versions that are new or changed. Only when all of
// them serve does it retire those that are no longer wanted.
func (r *Registry) loadVersions(ctx context.Context, m *model, l *load) error {
	var errs []error
	for _, entry := range l.entries {
		if err := r.loadVersion(ctx, m, l, entry); err != nil {
			errs = append(errs, err)
		}
	}
	isUnwanted := func(version string) bool {
		return !slices.ContainsFunc(l.entries, func(e *catalog.Entry) bool { return e.Version == version })
	}
	var retired []*Instance
	r.mu.Lock()
	maps.DeleteFunc(m.failures, func(version string, _ *failure) bool { return isUnwanted(version) })
	if displaced := m.displaced(l.entries); len(errs) == 0 && l.abandoned == nil {
		retired = r.publish(m, slices.DeleteFunc(slices.Clone(m.instances()), func(in *Instance) bool { return slices.Contains(displaced, in) }))
	}
	r.mu.Unlock()
	for _, in := range retired {
		r.log.Info("model unloaded", "model", in.Name, "version", in.Version)
	}
	r.warnOfEnsembles(m.name)
	waitForIdle(retired)
	return errors.Join(errs...)
}

func (r *Registry) loadVersion(ctx context.Context, m *model, l *load, entry *catalog.Entry) error {
	err := r.loadSteps(ctx, l, entry)
	old := m.exactly(entry.Version)
	if err == nil && old != nil && old.canAnswer() && old.stamp.matches(ctx, entry) && !r.hasNewBase(old.stamp) {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(m.failures, entry.Version)
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	began, attempt := time.Now(), &opening{version: entry.Version, cancel: cancel, done: make(chan struct{})}
	defer close(attempt.done)
	r.mu.Lock()
	frees, withheld := r.frees, m.withheld[entry.Version]
	m.opening = attempt
	r.mu.Unlock()
	if withheld {
		return nil
	}
	steps := r.stepStamps(entry)
	var in *Instance
	var stamp *stamp
	if err == nil {
		in, stamp, err = r.openWhenItFits(ctx, entry)
	} else {
		stamp = stampOf(ctx, entry)
	}

	r.mu.Lock()
	if abandoned := l.abandoned; abandoned != nil || attempt.dropped {
		r.mu.Unlock()
		if in != nil {
			_ = r.closeModel(in) // It logs its error.
		}
		return abandoned
	}
	if err != nil {
		err = explainFailure(err, entry, slices.ContainsFunc(m.instances(), (*Instance).canAnswer))
		if m.failures == nil {
			m.failures = map[string]*failure{}
		}
		failed := &failure{err: err, stamp: stamp, source: entry.Source, frees: frees, steps: steps}
		failed.scheduleRetry(m.failures[entry.Version])
		m.failures[entry.Version] = failed
		m.failedLoads++
		r.mu.Unlock()
		r.log.Error("model failed to load", "model", entry.Name, "version", entry.Version, "error", err)
		return err
	}
	if old != nil {
		in.stats = old.stats
	}
	in.stats.attach(in)
	delete(m.failures, entry.Version)
	others := slices.DeleteFunc(slices.Clone(m.instances()), func(other *Instance) bool { return other == old })
	retired := r.publish(m, append(others, in))
	r.moveAdapters(m.name)
	if r.hasNewBase(in.stamp) {
		r.moveAdapters(in.Base)
	}
	r.mu.Unlock()

	r.log.Info("model loaded", "model", in.Name, "version", in.Version, "runtime", in.Runtime, "device", in.Info.Device,
		"replaced", old != nil, "took", time.Since(began).Round(time.Millisecond))
	waitForIdle(retired)
	return nil
}

// waitForIdle waits for the instances that have no calls to close, so that
// their memory is free when a load returns. Busy ones close later.
func waitForIdle(retired []*Instance) {
	for _, in := range retired {
		if in.holders.Load() == 0 {
			<-in.closed
		}
	}
}

func explainFailure(err error, entry *catalog.Entry, serving bool) error {
	subject, kind := Describe(entry.Name, entry.Version), v2.KindOf(err)
	_, isSystem := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, errChanged):
		kind = v2.NotReady
	case kind == v2.Overloaded, kind == v2.NotReady:
	case errors.Is(err, errPanicked), isSystem && !errors.Is(err, fs.ErrNotExist):
		kind = v2.Internal
	default:
		// Any other kind would be read as being about the call, not the model.
		kind = v2.Invalid
	}
	switch {
	case !serving:
		return v2.Errorf(kind, "%s failed to load: %w", subject, err)
	case kind == v2.Overloaded:
		return v2.Errorf(kind, "%s was not updated, because the new copy does not fit in memory beside the one that is serving: %w; "+
			"free memory, or unload the model first", subject, err)
	}
	return v2.Errorf(kind, "%s was not updated, and the earlier copy is still serving: %w", subject, err)
}

// openWhenItFits gives retired instances the time to free their memory before
// it accepts that there is none.
func (r *Registry) openWhenItFits(ctx context.Context, entry *catalog.Entry) (*Instance, *stamp, error) {
	var freed []chan struct{}
	r.mu.Lock()
	for in := range r.retired {
		freed = append(freed, in.closed)
	}
	r.mu.Unlock()
	in, stamp, err := r.open(ctx, entry)
	if v2.KindOf(err) != v2.Overloaded || len(freed) == 0 {
		return in, stamp, err
	}
	r.log.Info("waiting for replaced models to finish their calls and free memory", "model", entry.Name)
	if err := waitForAll(ctx, freed...); err != nil {
		return nil, stamp, err
	}
	return r.open(ctx, entry)
}

// open loads one entry. The stamp says what was tried, even on failure.
func (r *Registry) open(ctx context.Context, entry *catalog.Entry) (*Instance, *stamp, error) {
	if entry.Err != nil {
		return nil, stampOf(ctx, entry), entry.Err
	}
	select {
	case r.loadSlots <- struct{}{}:
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
	freeSlot := sync.OnceFunc(func() { <-r.loadSlots })
	defer freeSlot()
	r.log.Info("loading model", "model", entry.Name, "version", entry.Version, "source", entry.Origin)
	in := &Instance{
		Settings: entry.Settings, stamp: stampOf(ctx, entry), source: entry.Source, isAdopted: entry.IsAdopted(), stats: &statistics{},
		drained: make(chan struct{}), closed: make(chan struct{}),
	}
	in.holders.Store(1)
	loading, stopWatching := r.untilReplaced(ctx, entry, in.stamp)
	defer stopWatching()
	err := r.Guard(entry.Name, func() error {
		p, err := r.plan(loading, entry, in.stamp.spec(entry))
		if err != nil {
			return err
		}
		if p.hasPython(loading) {
			defer time.AfterFunc(pythonSlotTime, freeSlot).Stop()
		}
		in.Description = Description{Name: entry.Name, Version: entry.Version, Runtime: p.Runtime.Name(), Ignored: p.Ignored}
		in.Location, in.Commit = p.Spec.Files.String(), runtimes.CommitOf(p.Spec.Files)
		if p.Base != nil {
			if in.Base = p.Base.Name; p.Base.IsAdopted() {
				in.Base = p.Base.HubID
			}
			p.Spec.Base.Lease = func(ctx context.Context) (runtimes.Model, func(), error) {
				freeSlot() // The base may need it.
				return r.leaseBase(ctx, in, p.Base)
			}
		}
		model, err := p.Runtime.Load(loading, p.Spec)
		if err != nil {
			return explained(ctx, p.Spec.Files, err)
		}
		in.Model = model
		in.Info = presented(model.Info(), entry.Settings)
		return nil
	})
	// A change explains a failure better than the runtime can, and voids a success.
	if changed := in.stamp.verify(ctx, entry); changed != nil {
		err = changed
	} else if cause := context.Cause(loading); errors.Is(cause, errChanged) {
		err = cause
	}
	if err != nil {
		if in.Model != nil {
			_ = r.closeModel(in) // It logs its error.
		}
		return nil, in.stamp, err
	}
	return in, in.stamp, nil
}

// untilReplaced returns a context that ends once the entry's files have changed
// and then kept still. While a copy goes on, there is nothing better to load.
func (r *Registry) untilReplaced(ctx context.Context, entry *catalog.Entry, loaded *stamp) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		var last *stamp
		for r.pause(ctx, watchInterval) {
			switch changed := loaded.verify(ctx, entry); {
			case changed == nil:
			case last != nil && last.matches(ctx, entry):
				cancel(changed)
			default:
				last = stampOf(ctx, entry)
			}
		}
	})
	return ctx, func() {
		cancel(nil)
		watching.Wait()
	}
}

// verify fails if the entry's own files have changed since the stamp was made.
func (s *stamp) verify(ctx context.Context, entry *catalog.Entry) error {
	changed := entry.ChangedSidecar()
	if changed == "" {
		changed = s.changedFile(ctx, entry)
	}
	if changed != "" {
		return fmt.Errorf("%s: %s %w", entry.Origin, changed, errChanged)
	}
	return nil
}

func stampsOf(ctx context.Context, entries []*catalog.Entry) []*stamp {
	stamps := make([]*stamp, len(entries))
	for i, entry := range entries {
		stamps[i] = stampOf(ctx, entry)
	}
	return stamps
}

func allMatch(ctx context.Context, stamps []*stamp, entries []*catalog.Entry) bool {
	return slices.EqualFunc(stamps, entries, func(s *stamp, entry *catalog.Entry) bool { return s.matches(ctx, entry) })
}

// presented is a model's description as its settings have callers see it.
func presented(info runtimes.Info, s settings.Model) runtimes.Info {
	onWire := func(tensors []v2.TensorMetadata, reshapes map[string]settings.Reshape) []v2.TensorMetadata {
		tensors = slices.Clone(tensors)
		for i, tensor := range tensors {
			if reshape, ok := reshapes[tensor.Name]; ok {
				tensors[i].Shape = reshape.Wire
			}
		}
		return tensors
	}
	info.Platform = cmp.Or(s.Platform, info.Platform)
	info.Inputs, info.Outputs = onWire(info.Inputs, s.InputReshapes), onWire(info.Outputs, s.OutputReshapes)
	return info
}
