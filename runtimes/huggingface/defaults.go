package huggingface

import (
	"cmp"
	"maps"

	v2 "github.com/ortserve/ortserve/v2"
)

// legacyGenerationKeys are the defaults that older models keep in config.json.
var legacyGenerationKeys = []string{
	"bos_token_id", "eos_token_id", "max_length", "min_length", "do_sample", "temperature", "top_k", "top_p", "typical_p",
	"repetition_penalty", "no_repeat_ngram_size", "num_return_sequences", "num_beams", "bad_words_ids",
	"length_penalty", "early_stopping", "suppress_tokens", "forced_bos_token_id", "forced_eos_token_id", "decoder_start_token_id",
}

// generationDefaults is generation_config.json, or what stands in for it.
func (s *source) generationDefaults() v2.Parameters {
	defaults := v2.Parameters{}
	maps.Copy(defaults, s.generationConfig)
	for _, key := range legacyGenerationKeys {
		isTokenID := key == "bos_token_id" || key == "eos_token_id" || key == "decoder_start_token_id"
		if defaults[key] == nil && s.config[key] != nil && (s.generationConfig == nil || isTokenID) {
			defaults[key] = s.config[key]
		}
	}
	maps.Copy(defaults, s.generationKwargs)
	if eos, found := s.tokenizer.EOS(); found && defaults["eos_token_id"] == nil {
		defaults["eos_token_id"] = int64(eos)
	}
	return defaults
}

// startToken is what an encoder-decoder's output or an empty prompt is
// continued from, if anything.
func (s *source) startToken(defaults v2.Parameters) []int32 {
	if id, found := cmp.Or(defaults["decoder_start_token_id"], defaults["bos_token_id"]).(int64); found {
		return []int32{int32(id)}
	}
	if id, found := s.tokenizer.BOS(); found {
		return []int32{id}
	}
	return nil
}
