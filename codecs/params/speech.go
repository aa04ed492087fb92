package params

import (
	"errors"
	"slices"

	"github.com/ortserve/ortserve/codecs"
)

var transcribing = []string{codecs.TaskSpeechRecognition}

// Speech has the parameters of transcription. None has a built-in value, since a model's generation_config.json may set each.
var Speech = slices.Concat([]Parameter{
	{
		Name: "language",
		kind: stringKind, limit: limitPhrase, Tasks: transcribing,
		Description: "The spoken language, by its code or its English name. Unset, the model detects it.",
	},
	{
		Name: "task",
		kind: choiceKind("transcribe", "translate"), Tasks: transcribing,
		Description: "With translate, the text is in English.",
	},
	{
		Name: "return_timestamps",
		kind: timestampsKind, Tasks: transcribing,
		Description: "Splits the text into segments, each with its start and end.",
	},
	{
		Name: "return_language",
		kind: booleanKind, Tasks: transcribing,
		Description: "Adds the language to each of the chunks in output.",
	},
	{
		Name: "prompt",
		kind: stringKind, Tasks: transcribing,
		Description: "Text that the recording is taken to follow, which guides spelling and style.",
	},
	{
		Name: "prompt_condition_type",
		kind: choiceKind("first-segment", "all-segments"), Tasks: transcribing,
		Description: "The windows that the prompt comes before. Unset is first-segment; the other needs condition_on_prev_tokens.",
	},
	{
		Name: "condition_on_prev_tokens",
		kind: booleanKind, Tasks: transcribing,
		Description: "Has each window of a long recording follow the text so far.",
	},
	{
		Name: "temperature",
		kind: temperaturesKind, Tasks: transcribing,
		Description: "Above 0, tokens are drawn at random. With a list, a window that fails a threshold is tried again at the next.",
	},
	{
		Name: "compression_ratio_threshold",
		kind: numberKind, bounds: "gt=0", Tasks: transcribing,
		Description: "A window fails if its tokens compress by more than this, as repetitions do.",
	},
	{
		Name: "logprob_threshold",
		kind: numberKind, Tasks: transcribing,
		Description: "A window fails if its tokens' mean log-probability is below this.",
	},
	{
		Name: "no_speech_threshold",
		kind: numberKind, bounds: "gte=0,lte=1", Tasks: transcribing,
		Description: "A window that fails logprob_threshold is skipped if silence is likelier than this.",
	},
	{
		Name: "max_new_tokens",
		kind: integerKind, bounds: "gte=1", Tasks: transcribing,
		Description: "The most tokens to generate for each window.",
	},
	{
		Name: "seed", Aliases: []string{"random_seed"},
		kind: seedKind, Tasks: transcribing,
		Description: "Makes sampling repeatable. Unset or -1 draws one.",
	},
}, borrowed("num_beams", "length_penalty", "repetition_penalty", "no_repeat_ngram_size", "top_k", "top_p"))

func borrowed(names ...string) (rows []Parameter) {
	for _, p := range Generation {
		if slices.Contains(names, p.Name) {
			p.Builtin, p.Samples, p.Tasks = nil, false, transcribing
			rows = append(rows, p)
		}
	}
	return rows
}

var (
	timestampsKind   = kind{booleanKind.noun, decodeTimestamps, booleanKind.schema}
	temperaturesKind = kind{"a number from 0, or a list of up to 8", boxed(decodeTemperatures), func(object) object {
		return oneOrMany(typed("number", object{"minimum": 0}))
	}}
)

func decodeTimestamps(raw any) (any, error) {
	if raw == "word" || raw == "char" {
		return nil, errors.New("the times of words and characters are not supported; send true, for those of segments")
	}
	return DecodeBoolean(raw)
}

func decodeTemperatures(raw any) ([]float64, error) {
	if text, isText := raw.(string); isText {
		raw = listInString(text)
	}
	temperatures, err := DecodeList(raw, DecodeNumber)
	if err != nil || len(temperatures) == 0 || len(temperatures) > 8 || slices.Min(temperatures) < 0 {
		return nil, errWrongKind
	}
	return temperatures, nil
}

// speechRefusals start with all that a model of texts takes, so that a new row of [Generation] is never passed over.
var speechRefusals = append(refusedOf(slices.Concat(Generation, Constraints), transcribing), []Refusal{
	{[]string{"chunk_length_s", "stride_length_s"}, []any{0}, "leave it out: a long recording is read window by window", transcribing},
	{[]string{"prompt_ids", "initial_prompt", "hotwords"}, nil, "use prompt", transcribing},
	{[]string{"do_sample"}, []any{false}, "use temperature", transcribing},
	{[]string{"return_token_timestamps", "word_timestamps", "return_segments"}, []any{false}, "use return_timestamps", transcribing},
	{[]string{"forced_decoder_ids", "decoder_input_ids", "to_language"}, nil, "use language and task", transcribing},
	{[]string{"sampling_rate", "sample_rate"}, []any{SampleRate}, `send a file, or {"raw": [...], "sampling_rate": N} as the input`, transcribing},
	{[]string{"force_unique_generate_call", "vad_filter", "use_beam_search", "penalty_alpha"}, []any{false}, leaveOut, transcribing},
	{[]string{"num_beam_groups", "guidance_scale"}, []any{1}, leaveOut, transcribing},
	{[]string{"is_multilingual", "num_segment_frames", "time_precision", "decoder_kwargs", "logits_processor", "stopping_criteria"}, nil, leaveOut, transcribing},
	// faster-whisper, whisper.cpp and vLLM.
	{[]string{"beam_size"}, []any{1, -1}, "use num_beams", transcribing},
	{[]string{"patience"}, []any{1}, leaveOut, transcribing},
	{[]string{"max_tokens", "max_completion_tokens"}, nil, "use max_new_tokens", transcribing},
	{[]string{"translate"}, []any{false}, "use task, or /v1/audio/translations", transcribing},
	{[]string{"condition_on_previous_text"}, []any{false}, "use condition_on_prev_tokens", transcribing},
	{[]string{"temperature_inc", "temperature_increment_on_fallback"}, []any{0.0}, "send a list as temperature, with a threshold", transcribing},
	{[]string{"clip_timestamps", "offset_t", "duration"}, []any{0.0}, "cut the recording before you send it", transcribing},
	{[]string{"prefix", "hallucination_silence_threshold"}, nil, leaveOut, transcribing},
	{[]string{"multilingual", "diarize"}, []any{false}, leaveOut, transcribing},
}...)

func refusedOf(rows []Parameter, tasks []string) (refusals []Refusal) {
	for _, p := range rows {
		r := Refusal{Names: p.Spellings(), Advice: leaveOut, tasks: tasks}
		if p.Builtin != nil {
			r.Neutral = []any{p.Builtin}
		}
		refusals = append(refusals, r)
	}
	return refusals
}
