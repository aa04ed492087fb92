package generate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs/params"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/build/arch"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
	v2 "github.com/ortserve/ortserve/v2"
)

// ConfigOf is generation_config.json. As in transformers, config.json
// counts only if there is no such file.
func ConfigOf(s *source.Model) (values v2.Parameters, name string) {
	values, name = maps.Clone(s.GenerationConfig), source.GenerationConfigFile
	if s.GenerationConfig == nil {
		values, name = v2.Parameters{"_from_model_config": true}, source.ConfigFile
		decoder, _ := firstSet(s.Config, "decoder", "generator", "text_config").(map[string]any)
		for _, config := range []map[string]any{decoder, s.Config} {
			for key, value := range config {
				if value != nil && (arch.SteersGeneration(key) || key == "transformers_version") {
					values[key] = value
				}
			}
		}
	}
	if values["_from_model_config"] == true && values["force_bos_token_to_be_generated"] == true {
		values["forced_bos_token_id"] = values["bos_token_id"]
	}
	// Before version 5, transformers wrote its own default into files.
	if version, _ := values["transformers_version"].(string); values["max_length"] == int64(20) && isBefore5(version) {
		delete(values, "max_length")
	}
	return values, name
}

func isBefore5(version string) bool {
	major, _, _ := strings.Cut(version, ".")
	return len(major) < 2 && major < "5"
}

func firstSet(values map[string]any, names ...string) any {
	for _, name := range names {
		if values[name] != nil {
			return values[name]
		}
	}
	return nil
}

// generationDefaults are the model's own, under a task's. It fails on one that
// cannot be applied, unless the settings turn it off.
func generationDefaults(s *source.Model, ofTask map[string]any) (v2.Parameters, error) {
	defaults, file := ConfigOf(s)
	maps.Copy(defaults, s.GenerationKwargs)
	maps.Copy(defaults, ofTask)
	for key := range arch.GenerationKeys.Refused {
		if _, isOff := s.Settings.Generation[key]; isOff || isInert(key, defaults, s.Settings.Generation) {
			delete(defaults, key)
		}
	}
	// A file may also set our own parameters, which transformers has no word for.
	table := keys.Table{Harmless: slices.Collect(maps.Keys(params.Schemas()))}.With(arch.GenerationKeys)
	for _, key := range slices.Sorted(maps.Keys(defaults)) {
		err := table.Check(map[string]any{key: defaults[key]}, keys.Transformers.At(defaults["transformers_version"]))
		if err == nil {
			continue
		}
		if _, isRefused := table.Refused[key]; isRefused {
			err = fmt.Errorf("%w; to serve the model without it, set %s to null in parameters.extra.generation", err, key)
		}
		if ofTask[key] != nil {
			file = "task_specific_params of " + source.ConfigFile
		} else if s.GenerationKwargs[key] != nil {
			file = "model_kwargs"
		}
		return nil, v2.Errorf(v2.Invalid, "%s: %w", file, err)
	}
	return defaults, nil
}

// isInert is true of a key that picks a kind of search, where transformers would pick another.
func isInert(key string, defaults, settings v2.Parameters) bool {
	all := maps.Clone(defaults)
	maps.Copy(all, settings)
	hasBeams := all["num_beams"] != nil && all["num_beams"] != int64(1)
	switch key {
	case "num_beam_groups":
		return !hasBeams
	case "dola_layers":
		return hasBeams
	case "penalty_alpha":
		return hasBeams || all["do_sample"] == true || all["top_k"] == int64(0) || all["top_k"] == int64(1)
	default:
		return false
	}
}

// findStartToken is what an encoder-decoder's output or an empty prompt is
// continued from, if anything. Where the defaults name none, transformers
// fails, and the model's other files are asked.
func findStartToken(s *source.Model, defaults v2.Parameters, hasEncoder bool) ([]int32, error) {
	names := []string{"bos_token_id"}
	if hasEncoder {
		names = []string{"decoder_start_token_id", "bos_token_id"}
	}
	value := firstSet(defaults, names...)
	if value == nil {
		value = firstSet(s.Config, names...)
	}
	if ids := tokenIDsOf(value); len(ids) == 1 {
		return ids, nil
	}
	if id, found := s.Tokenizer.BOS(); found && (value == nil || !hasEncoder) {
		return []int32{id}, nil
	}
	if hasEncoder {
		return nil, v2.Errorf(v2.Invalid, "%s: decoder_start_token_id must be one token id, not %.60v", source.GenerationConfigFile, value)
	}
	return nil, nil
}

// spareEOS is for the requests that need an end token, if the defaults have none.
func spareEOS(s *source.Model) []int32 {
	ids := tokenIDsOf(s.Config["eos_token_id"])
	if id, found := s.Tokenizer.EOS(); found && len(ids) == 0 {
		return []int32{id}
	}
	return ids
}

// tokenIDsOf reads an id or a list of them.
func tokenIDsOf(value any) (ids []int32) {
	for _, item := range params.AsList(value) {
		if id, isInteger := item.(int64); isInteger {
			ids = append(ids, int32(id))
		}
	}
	return ids
}
