package codecs

import (
	"cmp"
	"fmt"

	v2 "github.com/ortserve/ortserve/v2"
)

// Field is a parameter's own name, or "inputs", as an argument of [Invalid] or
// of a warning. The caller reads its own name for it there.
type Field string

// Invalid refuses a request. It keeps its arguments, so that [Names.Word] can
// write it again. Any other wrapper fixes the words of the error inside it.
func Invalid(format string, args ...any) error {
	return &refusal{v2.Errorf(v2.Invalid, format, args...), format, args}
}

type refusal struct {
	error
	format string
	args   []any
}

func (r *refusal) Unwrap() error { return r.error }

// Refuse is [Invalid] for a fault in one field.
func Refuse(field, format string, args ...any) error {
	return &FieldError{field, Invalid(format, args...)}
}

// FieldError blames one field of a request, or a path such as messages[0].role.
type FieldError struct {
	Field string
	Cause error
}

func (e *FieldError) Error() string { return e.Field + ": " + e.Cause.Error() }
func (e *FieldError) Unwrap() error { return e.Cause }

// ContextError refuses a request that has more tokens than its model can take.
// Each API words it so that its clients know to shorten their input.
type ContextError struct {
	// Limit is in tokens.
	Limit int
	// Cause gives the counts and the way out.
	Cause error
	// Crowded says that Limit is below the model's own, for want of the memory
	// that other models hold.
	Crowded bool
}

func (e *ContextError) Error() string { return e.Cause.Error() }
func (e *ContextError) Unwrap() error { return e.Cause }

// Names go from a [Field] to the name that one caller knows it by.
type Names map[string]string

// Word returns err with the caller's names for its fields.
func (n Names) Word(err error) error {
	switch e := err.(type) { //nolint:errorlint // Under any other wrapper, the words are fixed.
	case *refusal:
		return Invalid(e.format, n.rename(e.args)...)
	case *FieldError:
		return &FieldError{cmp.Or(n[e.Field], e.Field), n.Word(e.Cause)}
	case *ContextError:
		return &ContextError{e.Limit, n.Word(e.Cause), e.Crowded}
	default:
		return err
	}
}

// Sprintf writes each [Field] in args with the caller's name for it.
func (n Names) Sprintf(format string, args ...any) string {
	return fmt.Sprintf(format, n.rename(args)...)
}

func (n Names) rename(args []any) (renamed []any) {
	for _, arg := range args {
		switch typed := arg.(type) {
		case Field:
			arg = cmp.Or(n[string(typed)], string(typed))
		case error:
			arg = n.Word(typed)
		}
		renamed = append(renamed, arg)
	}
	return renamed
}
