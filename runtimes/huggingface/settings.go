package huggingface

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

// settingNames are the keys of parameters.extra that readSettings reads.
var settingNames = []string{"generation", "defaults", "strict_parameters", "max_context", "max_sequences", "provider_options"}

// settings are one model's choices, over the runtime's options.
type settings struct {
	Options
	generation      v2.Parameters
	strict          bool
	providerOptions map[string]string
}

func readSettings(spec runtimes.Spec, options Options) (settings, error) {
	s := settings{Options: options, providerOptions: map[string]string{}}
	for _, name := range settingNames {
		value := spec.Extra[name]
		if value == nil {
			continue
		}
		if want := s.set(name, value); want != "" {
			return s, v2.Errorf(v2.Invalid, "parameters.extra.%s: %.60v is not %s", name, value, want)
		}
	}
	return s, nil
}

// set returns what the value should have been, if it is not that. Values may
// be quoted, as they are when they come from the environment.
func (s *settings) set(name string, value any) (want string) {
	var err error
	switch name {
	case "strict_parameters":
		s.strict, err = strconv.ParseBool(fmt.Sprint(value))
		want = "true or false"
	case "max_context":
		s.MaxContext, err = parseCount(value)
		want = "a whole number"
	case "max_sequences":
		s.MaxSequences, err = parseCount(value)
		want = "a whole number"
	case "generation", "defaults":
		if s.generation != nil {
			return "allowed beside generation, which is another name for it"
		}
		s.generation, err = parseObject(value)
		want = "an object"
	case "provider_options":
		var object map[string]any
		object, err = parseObject(value)
		for key, option := range object {
			s.providerOptions[key] = fmt.Sprint(option)
		}
		want = "an object"
	}
	if err == nil {
		return ""
	}
	return want
}

func parseCount(value any) (int, error) {
	count, err := strconv.ParseUint(fmt.Sprint(value), 10, 31)
	return int(count), err
}

func parseObject(value any) (_ map[string]any, err error) {
	if text, quoted := value.(string); quoted {
		if value, err = v2.ParseJSON([]byte(text)); err != nil {
			return nil, err
		}
	}
	switch object := value.(type) {
	case map[string]any:
		return object, nil
	case v2.Parameters:
		return object, nil
	default:
		return nil, errors.New("the top level is not a JSON object")
	}
}
