package speech

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/generate"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/build/arch"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
	v2 "github.com/ortserve/ortserve/v2"
)

// generationConfig is generation_config.json. A token that it does not name is 0.
type generationConfig struct {
	Start        int32            `json:"decoder_start_token_id"`
	Ends         []int32          `json:"eos_token_id"`
	Previous     int32            `json:"prev_sot_token_id"`
	NoTimestamps int32            `json:"no_timestamps_token_id"`
	Languages    map[string]int32 `json:"lang_to_id"`
	Tasks        map[string]int32 `json:"task_to_id"`
	// Forced are places after the start, each with its token. Null leaves the language to be detected.
	Forced        [][2]*int32 `json:"forced_decoder_ids"`
	Suppress      []int32     `json:"suppress_tokens"`
	BeginSuppress []int32     `json:"begin_suppress_tokens"`

	Multilingual bool  `json:"is_multilingual"`
	LatestStart  int32 `json:"max_initial_timestamp_index"`
	MaxLength    int   `json:"max_length"`

	// defaults are the keys that a request may set too.
	defaults params.Values
}

var defaultKeys = []string{
	"language", "task", "return_timestamps", "condition_on_prev_tokens", "temperature", "compression_ratio_threshold", "logprob_threshold",
	"no_speech_threshold", "max_new_tokens", "num_beams", "length_penalty", "repetition_penalty", "no_repeat_ngram_size", "top_k", "top_p",
}

// generationKeys refuses all that a model of texts applies, unless it is listed here.
var generationKeys = func() keys.Table {
	table := arch.GenerationKeys
	for _, key := range table.Applied {
		table = table.With(keys.Table{Refused: map[string][]string{key: {"0", "false", "[]"}}})
	}
	return table.With(keys.Table{
		Applied: append([]string{
			"decoder_start_token_id", "eos_token_id", "prev_sot_token_id", "no_timestamps_token_id", "lang_to_id", "task_to_id", "forced_decoder_ids",
			"suppress_tokens", "begin_suppress_tokens", "is_multilingual", "max_initial_timestamp_index", "max_length",
		}, defaultKeys...),
		// Whisper's generate reads none of these for the times of segments.
		Harmless: []string{"bos_token_id", "_from_model_config", "do_sample", "alignment_heads", "num_frames", "prompt_condition_type", "return_token_timestamps"},
		Refused: map[string][]string{
			"num_return_sequences": {"1"}, "typical_p": {"1"}, "encoder_repetition_penalty": {"1"},
			"force_unique_generate_call": {"false"}, "_detect_timestamp_from_logprob": {"true"},
		},
	})
}()

func readGenerationConfig(s *source.Model, vocabulary int) (*generationConfig, error) {
	values, file := generate.ConfigOf(s)
	maps.Copy(values, s.GenerationKwargs)
	for _, key := range []string{"forced_decoder_ids", "decoder_start_token_id", "eos_token_id"} {
		if values[key] == nil {
			values[key] = s.Config[key]
		}
	}
	c, err := decodeConfig(values, int32(vocabulary))
	if err == nil {
		c.defaults, err = decodeDefaults(values, s.Settings.Limits)
	}
	if err == nil {
		_, err = c.opening(c.defaults, c.NoTimestamps > 0 && params.ValueOf[bool](c.defaults, "return_timestamps"))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return c, nil
}

func decodeConfig(values v2.Parameters, vocabulary int32) (*generationConfig, error) {
	if values["decoder_start_token_id"] == nil || values["eos_token_id"] == nil {
		return nil, errors.New("decoder_start_token_id and eos_token_id must be set")
	}
	values["eos_token_id"] = params.AsList(values["eos_token_id"])
	c := &generationConfig{Multilingual: true, LatestStart: vocabulary}
	text, err := json.Marshal(values)
	if err = cmp.Or(err, generationKeys.Check(values, keys.Transformers.At(values["transformers_version"])), json.Unmarshal(text, c)); err != nil {
		return nil, err
	}
	if count := len(c.Suppress); c.Previous == 0 && count > 1 { // The first checkpoints name it only there.
		c.Previous = c.Suppress[count-2]
	}
	tokens := slices.Concat([]int32{c.Start, c.Previous, c.NoTimestamps + 1}, c.Ends, slices.Collect(maps.Values(c.Languages)), slices.Collect(maps.Values(c.Tasks)))
	for i, forced := range c.Forced {
		if forced[0] == nil || int(*forced[0]) != i+1 {
			return nil, errors.New("forced_decoder_ids: its places must count from 1, with no gap")
		} else if forced[1] != nil {
			tokens = append(tokens, *forced[1])
		}
	}
	switch {
	case slices.Min(tokens) < 0 || slices.Max(tokens) >= vocabulary || c.NoTimestamps < 0:
		return nil, fmt.Errorf("it names a token outside the model's vocabulary of %d", vocabulary)
	case len(c.Ends) == 0 || c.NoTimestamps > 0 && c.Ends[0] >= c.NoTimestamps:
		return nil, errors.New("eos_token_id: it must be a token below no_timestamps_token_id")
	case c.LatestStart < 0 || c.MaxLength < 0:
		return nil, errors.New("max_initial_timestamp_index and max_length must not be negative")
	}
	c.LatestStart = min(c.LatestStart, vocabulary)
	return c, nil
}

func decodeDefaults(values v2.Parameters, limits codecs.Limits) (params.Values, error) {
	values = maps.Clone(values)
	// Many files have transformers' default of 1, which Whisper's generate never reads.
	_, hasTemperatures := values["temperature"].([]any)
	maps.DeleteFunc(values, func(key string, value any) bool {
		return value == nil || !slices.Contains(defaultKeys, key) || key == "temperature" && !hasTemperatures
	})
	return params.NewScope(codecs.TaskSpeechRecognition, limits, 0).DecodeSettings(values)
}
