package folder

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ortserve/ortserve/runtimes"
)

// clockTick is the coarsest step of a kernel's file times. Two writes within
// one can leave the same identity.
const clockTick = 10 * time.Millisecond

// Snapshot is a model's Files together with the identity that each had when
// first seen. It starts with the whole folder, unless that is shared, and adds
// whatever else is asked for, present or not.
type Snapshot struct {
	*Files

	mu         sync.Mutex
	identities map[string]string
	fetched    map[string]bool
	newest     time.Time
}

// Snapshot notes the folder as it is now. graph is the model's main file, if known.
func (f *Files) Snapshot(ctx context.Context, graph string) *Snapshot {
	f.holdRepository()
	s := &Snapshot{Files: f, identities: map[string]string{}, fetched: map[string]bool{}}
	for _, name := range f.owned(ctx) {
		s.note(name)
	}
	if graph != "" {
		s.note(graph)
	}
	return s
}

// owned is empty for a folder that cannot be listed. A load then fails with
// the cause, and the names that appear later count as a change.
func (f *Files) owned(ctx context.Context) []string {
	if f.Shared {
		return nil
	}
	names, _ := f.List(ctx)
	return names
}

func (s *Snapshot) note(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, ok := s.identities[name]; ok {
		return
	}
	// A file that cannot be read has the empty identity.
	info, changed, _ := s.stat(name)
	s.identities[name] = info.Identity
	if changed.After(s.newest) {
		s.newest = changed
	}
}

// Stat is [Files.Stat], noting the file.
func (s *Snapshot) Stat(ctx context.Context, name string) (runtimes.FileInfo, error) {
	s.note(name)
	return s.Files.Stat(ctx, name)
}

// Fetch is [Files.Fetch], noting the file.
func (s *Snapshot) Fetch(ctx context.Context, name string) (string, error) {
	s.note(name)
	s.mu.Lock()
	s.fetched[name] = true
	s.mu.Unlock()
	s.outlastTick()
	return s.Files.Fetch(ctx, name)
}

// outlastTick returns once any further write would change an identity.
func (s *Snapshot) outlastTick() {
	s.mu.Lock()
	age := time.Since(s.newest)
	s.mu.Unlock()
	if age >= 0 && age < clockTick {
		time.Sleep(clockTick - age)
	}
}

// Changed names a file that differs in now, or returns "" if none does.
func (s *Snapshot) Changed(ctx context.Context, now *Files) string {
	s.mu.Lock()
	before := maps.Clone(s.identities)
	s.mu.Unlock()
	for _, name := range now.owned(ctx) {
		if _, ok := before[name]; !ok {
			return name
		}
	}
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if info, _, _ := now.stat(name); info.Identity != before[name] {
			return name
		}
	}
	return ""
}
