package turns

import "slices"

// line is an order of service. A newcomer goes ahead of the members that have
// had a turn, and those go round. So that newcomers cannot starve them, the
// first who is passed keeps its place against all who come later.
type line[T comparable] struct {
	members []member[T]
	// front is how many members no newcomer passes.
	front int
}

type member[T comparable] struct {
	value   T
	hadTurn bool
}

func (l *line[T]) join(value T) {
	l.members = slices.Insert(l.members, l.front, member[T]{value: value})
	l.front++
}

func (l *line[T]) leave(value T) member[T] {
	at := slices.IndexFunc(l.members, func(m member[T]) bool { return m.value == value })
	left := l.members[at]
	if l.members = slices.Delete(l.members, at, at+1); at < l.front {
		l.front--
	}
	return left
}

// serve sends a member to the back.
func (l *line[T]) serve(value T) {
	wasNew := !l.leave(value).hadTurn
	if wasNew && l.front < len(l.members) && !slices.ContainsFunc(l.members[:l.front], func(m member[T]) bool { return m.hadTurn }) {
		l.front++
	}
	l.members = append(l.members, member[T]{value, true})
}
