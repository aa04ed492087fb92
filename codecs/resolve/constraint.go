package resolve

import (
	"reflect"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
)

func setsConstraint(v params.Values) bool {
	return slices.ContainsFunc(params.Constraints, func(p params.Parameter) bool { return v.Has(p.Name) })
}

// resolveConstraint lets a request's constraint, even an empty one, replace the
// default, and turns off the defaults that would break the text's form.
func resolveConstraint(options *codecs.GenerateOptions, requested, merged params.Values) error {
	source := merged
	if setsConstraint(requested) {
		source = requested
	}
	var name codecs.Field
	for _, p := range params.Constraints {
		switch c := params.ValueOf[codecs.Constraint](source, p.Name); {
		case c.IsZero():
		case name != "" && !reflect.DeepEqual(c, options.Constraint):
			return codecs.Invalid("%s cannot be combined with %s: send one of them", codecs.Field(p.Name), name)
		default:
			name, options.Constraint = codecs.Field(p.Name), c
		}
	}
	if name == "" {
		return nil
	}
	for _, other := range []string{"ignore_eos", "clean_up_tokenization_spaces"} {
		if params.ValueOf[bool](requested, other) {
			return codecs.Invalid("%s cannot be combined with %s, whose form it would break", codecs.Field(other), name)
		}
	}
	if requested.Has("forced_eos_token_id") {
		return codecs.Invalid("forced_eos_token_id cannot be combined with %s, whose form it would break", name)
	}
	options.CleanUpTokenizationSpaces, options.ForcedEOS = false, nil
	options.EOSTokenIDs = resolveEndTokens(overlay(merged, params.Values{"ignore_eos": false}))
	return nil
}
