package lifecycle

import (
	"errors"
	"runtime/debug"

	v2 "github.com/ortserve/ortserve/v2"
)

var errPanicked = errors.New("the runtime failed unexpectedly")

// Guard turns a runtime's panic into the failure of one operation on a model.
func (r *Registry) Guard(name string, run func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			r.log.Error("runtime panicked", "model", name, "panic", cause, "stack", string(debug.Stack()))
			err = v2.Errorf(v2.Internal, "%w on %s; the server's log has the details", errPanicked, Describe(name, ""))
		}
	}()
	return run()
}
