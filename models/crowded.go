package models

import (
	"errors"

	"github.com/ortserve/ortserve/codecs"
	v2 "github.com/ortserve/ortserve/v2"
)

// retryAfterSwap has a caller try again if its request may fit once the old
// copy of a model has given its memory back.
func (r *Repository) retryAfterSwap(err error) error {
	if long, isLong := errors.AsType[*codecs.ContextError](err); isLong && long.Crowded && r.isSwapping() {
		return v2.Errorf(v2.Overloaded, "memory holds a context of only %d tokens while a model is replaced or unloaded; retry shortly", long.Limit)
	}
	return err
}

func (r *Repository) isSwapping() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.sortedModels() {
		if m.running != nil && len(m.instances()) > 0 {
			return true
		}
	}
	return len(r.retired) > 0
}
