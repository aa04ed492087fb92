package apicall

import (
	"fmt"
	"iter"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/quote"
	"github.com/ortserve/ortserve/codecs/internal/route"
	"github.com/ortserve/ortserve/codecs/params"
	"github.com/ortserve/ortserve/v2/jsontree"
)

// Node is a value in a member of the body that was read as a tree. A value of
// the wrong type reads as a missing one, and [Call.TakeRest] then refuses the
// first such by its path.
type Node struct {
	Value any
	path  string
	call  *Call
}

// Take removes a member from the body.
func (c *Call) Take(name string) Node { return Node{route.Take(c.Body, name), name, c} }

// Refuse blames this value, unless another was blamed before.
func (n Node) Refuse(format string, args ...any) {
	if n.call.refusal == nil {
		n.call.refusal = codecs.Refuse(n.path, format, args...)
	}
}

// Quoted is the value, for a message.
func (n Node) Quoted() string { return quote.Value(n.Value) }

// as is zero for null.
func as[T any](n Node, what string) T {
	typed, fits := n.Value.(T)
	if !fits && n.Value != nil {
		n.Refuse("must be %s, not %s", what, n.Quoted())
	}
	return typed
}

// Object is nil for null.
func (n Node) Object() jsontree.Object { return as[jsontree.Object](n, "an object") }

// Get is an object's member.
func (n Node) Get(key string) Node { return Node{n.Object().Get(key), n.path + "." + key, n.call} }

// Items are a list's. They end at the first refusal.
func (n Node) Items() iter.Seq[Node] {
	return func(yield func(Node) bool) {
		for i, item := range as[jsontree.Array](n, "a list") {
			if n.call.refusal != nil || !yield(Node{item, fmt.Sprintf("%s[%d]", n.path, i), n.call}) {
				return
			}
		}
	}
}

// Text is empty for null.
func (n Node) Text() string { return as[string](n, "a string") }

// RequiredText may be empty, but not missing.
func (n Node) RequiredText() string {
	if n.Value == nil {
		n.Refuse("is required, as a string")
	}
	return n.Text()
}

// Flag is false for null.
func (n Node) Flag() bool {
	flag, err := params.DecodeBoolean(n.Value)
	if err != nil && n.Value != nil {
		n.Refuse("must be true or false, not %s", n.Quoted())
	}
	return flag
}

// Set makes this node's meaning a parameter's value. Messages call the parameter by the node's path.
func (n Node) Set(parameter string, value any) {
	n.call.Request.Parameters[parameter], n.call.Request.Names[parameter] = value, n.path
}

// Ignore has the reply report this value as having no effect, unless it is null.
func (n Node) Ignore() {
	if n.Value != nil {
		n.call.Request.Strays = append(n.call.Request.Strays, codecs.Argument{Name: n.path, Value: n.Value})
	}
}

// IgnoreOthers is Ignore for an object's members, but for those that were read and those that are false.
func (n Node) IgnoreOthers(read ...string) {
	for _, member := range n.Object() {
		if member.Value != false && !slices.Contains(read, member.Key) {
			Node{member.Value, n.path + "." + quote.Name(member.Key), n.call}.Ignore()
		}
	}
}
