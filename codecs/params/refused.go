package params

import (
	"reflect"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/quote"
)

// Refusal has keys of other servers and libraries that would change the answer,
// and are not implemented.
type Refusal struct {
	Names []string
	// Neutral values change nothing, and pass. So do null, "", [] and {}.
	Neutral []any
	Advice  string
	tasks   []string
}

var (
	encoding   = slices.Concat(truncating, answering)
	extracting = []string{"feature-extraction"}
	vectors    = slices.Concat(embedding, embeddingImages)
	anyTask    = slices.Concat(generative, encoding, perceiving, transcribing)
)

const leaveOut = "leave it out"

// refusals yield to [Table], for a task that has a key in both.
var refusals = append([]Refusal{
	// Bundles of parameters, on a route that does not open them.
	{[]string{
		"parameters", "inference_kwargs", "generate_kwargs", "generate_parameters", "generation_parameters", "tokenize_kwargs", "tokenizer_kwargs",
		"tokenizer_encode_kwargs", "generation_config", "sampling_parameters", "sampling_params", "extra_body",
	}, nil, "send its members as parameters", anyTask},
	// transformers' generate.
	{[]string{"num_beam_groups", "guidance_scale"}, []any{1}, leaveOut, generative},
	{[]string{"diversity_penalty", "penalty_alpha", "token_healing", "is_assistant"}, []any{false}, leaveOut, generative},
	{[]string{"force_words_ids", "constraints", "prefix_allowed_tokens_fn"}, nil, "use regex, choices or allowed_token_ids", generative},
	{[]string{"logits_processor", "logits_processors", "stopping_criteria", "custom_generate"}, nil, "a request cannot bring code", generative},
	{[]string{"dola_layers", "negative_prompt_ids", "assistant_ensemble_weight", "watermarking_config"}, nil, leaveOut, generative},
	{[]string{"decoder_start_token_id", "decoder_input_ids", "forced_decoder_ids"}, nil, "use forced_bos_token_id", generative},
	// Its pipelines and tokenizers.
	{[]string{"prefix"}, nil, "put it in the text", generative},
	{[]string{"handle_long_generation"}, nil, "use truncate", generative},
	{[]string{"return_type"}, nil, "use return_full_text", generative},
	{[]string{"return_tensors"}, []any{false}, "use details, which has each token's id", generative},
	{[]string{"src_lang", "tgt_lang"}, nil, "choose the languages with the model's task, or with forced_bos_token_id", generative},
	{[]string{"add_special_tokens"}, []any{true}, leaveOut, encoding},
	{[]string{"split_special_tokens", "is_split_into_words"}, []any{false}, leaveOut, anyTask},
	{[]string{"text_pair"}, nil, "send each pair as one input", scoring},
	{[]string{"offset_mapping"}, nil, leaveOut, tokenLabelling},
	{[]string{"padding"}, []any{false, true, "longest", "do_not_pad"}, leaveOut, extracting},
	{[]string{"pad_to_multiple_of"}, []any{1}, leaveOut, extracting},
	{[]string{"image_processor_kwargs"}, nil, "change the model's preprocessor_config.json", perceiving},
	// sentence-transformers.
	{[]string{"normalize_embeddings"}, []any{false}, "use normalize", vectors},
	{[]string{"dimensions", "truncate_dim"}, nil, leaveOut, embeddingImages},
	{[]string{"truncate_dim"}, nil, "use dimensions", embedding},
	{[]string{"precision", "embed_dtype"}, []any{"float32"}, leaveOut, vectors},
	{[]string{"output_value"}, []any{"sentence_embedding"}, "serve the model as feature-extraction", embedding},
	{[]string{"prompt", "prompt_name"}, nil, "put it in the text", slices.Concat(ranking, extracting)},
	{[]string{"normalize", "dimensions"}, []any{false}, "serve the model as sentence-embeddings", extracting},
	{[]string{"activation_fn", "activation_fct"}, nil, "use function_to_apply", scoring},
	{[]string{"apply_softmax"}, []any{false}, "use function_to_apply", scoring},
	// vLLM.
	{[]string{"use_beam_search"}, []any{false}, "use num_beams", generative},
	{[]string{"guided_grammar", "structural_tag", "guided_whitespace_pattern", "ebnf"}, nil, "use json_schema, regex or choices", generative},
	{[]string{"guided_decoding"}, nil, "use structured_outputs", generative},
	{[]string{"prompt_logprobs", "logprob_token_ids", "prompt_logprob_token_ids"}, nil, "use decoder_input_details, or logprobs with echo", generative},
	{[]string{"prompt_embeds", "inputs_embeds", "trace_decode_token_ids", "repetition_detection", "vllm_xargs", "extra_args"}, nil, leaveOut, generative},
	{[]string{"return_tokens_as_token_ids", "watermarking"}, []any{false}, leaveOut, generative},
	{[]string{"detokenize", "include_reasoning"}, []any{true}, leaveOut, generative},
	{[]string{"thinking_token_budget"}, []any{-1}, leaveOut, generative},
	{[]string{"chat_template"}, nil, "put a chat_template.jinja in the model's folder", anyTask},
	{[]string{"use_activation", "activation", "softmax"}, []any{true}, "use function_to_apply or normalize", encoding},
	{[]string{"endianness"}, []any{"native", "little"}, leaveOut, embedding},
	{[]string{"instruction"}, nil, "put it in the text", encoding},
	// Cohere.
	{[]string{"max_chunks_per_doc"}, []any{1}, "split long documents before you send them", ranking},
	{[]string{"relevant_spans"}, nil, leaveOut, ranking},
	// TGI.
	{[]string{"watermark"}, []any{false}, leaveOut, generative},
	{[]string{"adapter_id", "lora_request", "lora_path", "lora_name", "lora"}, nil, "name the adapter as the request's model", generative},
	{[]string{"tool_prompt", "guideline"}, nil, "put it in a message", generative},
	// OpenAI, where its own routes have not read them.
	{[]string{"response_format"}, []any{object{"type": "text"}}, "use json_schema", generative},
	{[]string{"logprobs", "top_logprobs", "return_logprobs", "return_log_probs"}, []any{false}, "use details and top_n_tokens, or the route's own field", generative},
	{[]string{"suffix", "functions", "function_call", "web_search_options"}, nil, leaveOut, generative},
	{[]string{"verbosity"}, []any{"medium"}, "ask for the length in a message", generative},
	// llama.cpp, Ollama, SGLang and TensorRT-LLM.
	{[]string{"stop_regex"}, nil, "use stop", generative},
	{[]string{"end_id"}, []any{-1}, "use eos_token_id", generative},
	{[]string{"n_predict", "num_predict"}, []any{-1}, "use max_new_tokens", generative},
	{[]string{"repeat_penalty"}, []any{1}, "use repetition_penalty", generative},
	{[]string{"typ_p", "tfs_z"}, []any{1}, "use typical_p or top_p", generative},
	{[]string{"mirostat", "dynatemp_range", "dry_multiplier", "xtc_probability", "top_a"}, []any{0}, leaveOut, generative},
	{[]string{"top_n_sigma"}, []any{-1, 0}, leaveOut, generative},
	{[]string{"beam_width", "len_penalty"}, []any{1}, "use num_beams and length_penalty", generative},
}, speechRefusals...)

// lookalikes cannot change an answer, and are no slips for the names that they resemble.
var lookalikes = []string{"bos_token_id", "pad_token_id", "prompts", "type"}

// Refuses reports whether some value of this key is refused.
func (s *Scope) Refuses(name string) bool { return s.refusals[name] != nil }

// refusalOf is nil unless arg asks for what is not implemented.
func (s *Scope) refusalOf(arg codecs.Argument) error {
	r := s.refusals[arg.Name]
	if r == nil || isEmpty(arg.Value) || slices.ContainsFunc(r.Neutral, func(neutral any) bool { return spells(arg.Value, neutral) }) {
		return nil
	}
	return codecs.Refuse(arg.Name, "%s is not supported, and ignoring it would change the answer; %s", quote.Value(arg.Value), r.Advice)
}

func isEmpty(value any) bool {
	switch v := reflect.ValueOf(value); v.Kind() {
	case reflect.String:
		return slices.Contains([]string{"", "[]", "{}"}, strings.TrimSpace(v.String()))
	case reflect.Slice, reflect.Map:
		return v.Len() == 0
	default:
		return value == nil
	}
}

// spells takes the spellings that a parameter's value may have.
func spells(raw, neutral any) bool {
	switch neutral := neutral.(type) {
	case bool:
		value, err := DecodeBoolean(raw)
		return err == nil && value == neutral
	case int:
		value, err := DecodeInteger(raw)
		return err == nil && value == neutral
	case float64:
		value, err := DecodeNumber(raw)
		return err == nil && value == neutral
	default:
		return reflect.DeepEqual(raw, neutral)
	}
}
