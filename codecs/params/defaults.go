package params

import (
	"fmt"
	"math"
	"slices"
	"strings"

	v2 "github.com/ortserve/ortserve/v2"
)

// ignoresStrangers are the lists in which transformers passes over an id that
// the model cannot produce.
var ignoresStrangers = []string{"eos_token_id", "suppress_tokens", "begin_suppress_tokens"}

// offOutside has the open range outside which transformers skips a step.
var offOutside = map[string][2]float64{
	"top_p": {math.Inf(-1), 1}, "typical_p": {math.Inf(-1), 1}, "epsilon_cutoff": {0, 1}, "eta_cutoff": {0, 1},
	"no_repeat_ngram_size": {0, math.Inf(1)}, "encoder_no_repeat_ngram_size": {0, math.Inf(1)},
}

// DecodeModelDefaults reads generation_config.json. A bad value is an error,
// unless the user's settings name its parameter.
func (s *Scope) DecodeModelDefaults(config, settings v2.Parameters) (Values, error) {
	file := *s
	file.maxTokenIDs = math.MaxInt // The file's size bounds its lists.
	defaults := Values{}
	for _, arg := range ArgumentsOf(config, "") {
		p := s.Allowlist[arg.Name]
		if p == nil || arg.Value == nil {
			continue
		}
		if ids, err := decodeTokenIDs(arg.Value); slices.Contains(ignoresStrangers, p.Name) && err == nil {
			arg.Value = slices.DeleteFunc(ids, func(id int32) bool { return !s.inVocabulary(id) })
		}
		if on, found := offOutside[p.Name]; found {
			if number, err := DecodeNumber(arg.Value); err == nil && (number <= on[0] || number >= on[1]) {
				arg.Value = p.Builtin
			}
		}
		value, err := file.decodeValue(p, arg)
		isReplaced := slices.ContainsFunc(p.Spellings(), func(name string) bool { _, found := settings[name]; return found })
		if err == nil {
			defaults[p.Name] = value
		} else if !isReplaced {
			return nil, fmt.Errorf("%s: %w", arg.Name, err)
		}
	}
	return defaults, nil
}

// DecodeSettings reads the user's own defaults, where a mistake fails the load.
// A refused key may have a value that turns it off.
func (s *Scope) DecodeSettings(settings v2.Parameters) (Values, error) {
	decoded, unknown, err := s.Decode(ArgumentsOf(settings, "the settings"))
	if err != nil {
		return nil, err
	}
	var reasons []string
	for _, arg := range unknown {
		if err := s.refusalOf(arg); err != nil {
			return nil, err
		}
		if reason, _ := s.whyIgnored(arg.Name); !s.Refuses(arg.Name) {
			reasons = append(reasons, reason)
		}
	}
	if len(reasons) > 0 {
		return nil, v2.Errorf(v2.Invalid, "%s", strings.Join(reasons, "; "))
	}
	return decoded, nil
}
