package fastpath

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/ortserve/ortserve/runtimes/internal/ort"
)

// Set is the state of one model's paths, and is safe for concurrent use. A nil
// Set allows every path and records nothing.
type Set struct {
	refused List
	logger  *slog.Logger

	mu sync.Mutex
	// enabled has only the paths that the model would use.
	enabled map[string]bool
}

// NewSet takes the paths that the operator turned off, and a logger that names the model.
func NewSet(refused List, logger *slog.Logger) *Set {
	return &Set{refused: refused, logger: logger, enabled: map[string]bool{}}
}

// Allows reads only the operator's choice.
func (s *Set) Allows(path Path) bool { return s == nil || !slices.Contains(s.refused, path) }

// Try reports whether the model may use a path that suits it. Unless the operator
// has turned the path off, check decides. A path that has failed stays off.
func (s *Set) Try(path Path, check func() error) bool {
	if !s.Allows(path) {
		s.record(path, false)
		return false
	}
	if err := check(); err != nil {
		s.Fail(path, err)
		return false
	}
	return s == nil || s.record(path, true)
}

// Check is [Set.Try], but gives an error if the check ended for a reason that says nothing of the path.
func (s *Set) Check(ctx context.Context, path Path, check func() error) (bool, error) {
	var failure error
	if s.Allows(path) {
		failure = check()
	}
	switch {
	case ctx.Err() != nil:
		return false, ctx.Err()
	case errors.Is(failure, ort.ErrDeviceFull), errors.Is(failure, ort.ErrDeviceLost):
		return false, fmt.Errorf("check %s: %w", path, failure)
	case failure != nil:
		failure = errors.New(ort.Message(failure))
	}
	return s.Try(path, func() error { return failure }), nil
}

// Fail turns a path off, and says so once.
func (s *Set) Fail(path Path, cause error) {
	if s == nil {
		return
	}
	s.mu.Lock()
	enabled, known := s.enabled[string(path)]
	s.enabled[string(path)] = false
	s.mu.Unlock()
	if enabled || !known {
		s.logger.Error("turned a fast path off", "path", string(path), "cause", cause.Error(), "cost", costs[path])
	}
}

// record returns the path's state, which never goes from off to on.
func (s *Set) record(path Path, enabled bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if before, known := s.enabled[string(path)]; known {
		enabled = enabled && before
	}
	s.enabled[string(path)] = enabled
	return enabled
}

// Enabled says, by name, whether each path that was tried is on.
func (s *Set) Enabled() map[string]bool {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.enabled) == 0 {
		return nil
	}
	return maps.Clone(s.enabled)
}
