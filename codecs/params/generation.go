package params

// Generation has the parameters that steer the choice of tokens, and shape the reply.
var Generation = []Parameter{
	{
		Name: "max_new_tokens", Aliases: []string{"max_tokens", "max_completion_tokens", "max_output_tokens"},
		kind: integerKind, bounds: "gte=1", Tasks: generative,
		Description: "The most tokens to generate. With no length set: 128, or what the context leaves.",
	},
	{
		Name: "min_new_tokens", Aliases: []string{"min_tokens"}, keptAlias: "min_tokens",
		kind: integerKind, bounds: "gte=0", Tasks: generative,
		Description: "Rules out the end token until this many tokens are generated. Sent as min_tokens, it holds off stop strings too.",
	},
	{
		Name: "max_length",
		kind: integerKind, bounds: "gte=1", Tasks: generative,
		Description: "Like max_new_tokens, but counts the prompt too.",
	},
	{
		Name: "min_length",
		kind: integerKind, bounds: "gte=0", Tasks: generative,
		Description: "Like min_new_tokens, but counts the prompt too.",
	},
	{
		Name: "max_time",
		kind: numberKind, bounds: "gt=0,lte=86400", Tasks: generative,
		Description: "Seconds after which generation ends with the text so far.",
	},
	{
		Name: "do_sample",
		kind: booleanKind, Builtin: false, Tasks: generative,
		Description: "Draws tokens at random instead of taking the likeliest.",
	},
	{
		Name: "temperature",
		kind: numberKind, bounds: "gte=0", Builtin: 1.0, Samples: true, Tasks: generative,
		Description: "Divides the logits: higher is more varied. 0 is greedy.",
	},
	{
		Name: "top_k",
		kind: integerKind, bounds: "gte=-1", Builtin: 50, Samples: true, Tasks: generative,
		Description: "Samples from this many of the likeliest tokens. 0 and -1 are off.",
	},
	{
		Name: "top_p",
		kind: numberKind, bounds: "gte=0,lte=1", Builtin: 1.0, Samples: true, Tasks: generative,
		Description: "Samples from the fewest likeliest tokens that hold this much probability. 1 is off.",
	},
	{
		Name: "min_p",
		kind: numberKind, bounds: "gte=0,lte=1", Builtin: 0.0, Samples: true, Tasks: generative,
		Description: "Drops tokens whose probability is below this fraction of the likeliest one's. 0 is off.",
	},
	{
		Name: "typical_p",
		kind: numberKind, bounds: "gt=0,lte=1", Builtin: 1.0, Samples: true, Tasks: generative,
		Description: "Samples from the tokens of most typical surprise that hold this much probability. 1 is off.",
	},
	{
		Name: "top_h",
		kind: numberKind, bounds: "gt=0,lte=1", Samples: true, Tasks: generative,
		Description: "Samples from the likeliest tokens that hold this share of the best 100 tokens' entropy.",
	},
	{
		Name: "epsilon_cutoff",
		kind: numberKind, bounds: "gte=0,lte=1", Builtin: 0.0, Samples: true, Tasks: generative,
		Description: "Drops tokens whose probability is below this. 0 and 1 are off.",
	},
	{
		Name: "eta_cutoff",
		kind: numberKind, bounds: "gte=0,lte=1", Builtin: 0.0, Samples: true, Tasks: generative,
		Description: "Like epsilon_cutoff, but drops fewer tokens when the entropy is high. 0 and 1 are off.",
	},
	{
		Name: "seed", Aliases: []string{"random_seed"},
		kind: seedKind, Tasks: generative,
		Description: "Makes sampling repeatable. Unset or -1 draws one; the reply reports it.",
	},
	{
		Name: "num_return_sequences", Aliases: []string{"n"},
		kind: integerKind, bounds: "gte=1", limit: limitReturnSequences, Builtin: 1, Tasks: generative,
		Description: "Sequences to return for each text. More than one needs sampling, as many beams, or temperature 0, which repeats one.",
	},
	{
		Name: "best_of",
		kind: integerKind, bounds: "gte=1", limit: limitReturnSequences, Tasks: generative,
		Description: "Samples this many sequences and returns those of highest mean log-probability. It cannot be streamed.",
	},
	{
		Name: "num_beams",
		kind: integerKind, bounds: "gte=1", limit: limitBeams, Builtin: 1, Tasks: generative,
		Description: "Above 1, searches this many continuations at once and returns the likeliest.",
	},
	{
		Name: "length_penalty",
		kind: numberKind, bounds: "gte=-100,lte=100", Builtin: 1.0, Tasks: generative,
		Description: "A beam's score is divided by its length to this power: higher favours longer texts.",
	},
	{
		Name: "early_stopping",
		kind: earlyStoppingKind, Builtin: false, Tasks: generative,
		Description: "Ends a beam search once num_beams texts are finished (true), or a better one is unlikely (false) or impossible (never).",
	},
	{
		Name: "renormalize_logits",
		kind: booleanKind, Builtin: false, Tasks: generative,
		Description: "Scores a beam's tokens by their share of what the penalties leave. Only a beam search is changed by it.",
	},
	{
		Name: "exponential_decay_length_penalty",
		kind: decayKind, Tasks: generative,
		Description: "After that many new tokens, makes the end token likelier by that factor at each step.",
	},
	{
		Name: "repetition_penalty",
		kind: numberKind, bounds: "gt=0", Builtin: 1.0, Tasks: generative,
		Description: "Above 1, discourages tokens that are in the prompt or already generated.",
	},
	{
		Name: "frequency_penalty",
		kind: numberKind, bounds: "gte=-2,lte=2", Builtin: 0.0, Tasks: generative,
		Description: "Subtracted from a token's logit for each time it has been generated.",
	},
	{
		Name: "presence_penalty",
		kind: numberKind, bounds: "gte=-2,lte=2", Builtin: 0.0, Tasks: generative,
		Description: "Subtracted from a token's logit once it has been generated.",
	},
	{
		Name: "no_repeat_ngram_size",
		kind: integerKind, bounds: "gte=0,lte=256", Builtin: 0, Tasks: generative,
		Description: "No run of this many tokens repeats, the prompt included. 0 is off.",
	},
	{
		Name: "encoder_repetition_penalty",
		kind: numberKind, bounds: "gt=0", Builtin: 1.0, Tasks: generative,
		Description: "Above 1, favours tokens that are in the input text.",
	},
	{
		Name: "encoder_no_repeat_ngram_size",
		kind: integerKind, bounds: "gte=0,lte=256", Builtin: 0, Tasks: generative,
		Description: "No run of this many tokens is copied from the input text. 0 is off.",
	},
	{
		Name: "logit_bias",
		kind: logitBiasKind, limit: limitLogitBias, Tasks: generative,
		Description: "Added to these tokens' logits, before the penalties.",
	},
	{
		Name: "sequence_bias",
		kind: sequenceBiasKind, limit: limitSequenceBias, Tasks: generative,
		Description: "Each number is added to its last token's logit, when the tokens before that have just occurred.",
	},
	{
		Name: "allowed_token_ids",
		kind: tokenIDsKind, bounds: "gte=0", limit: limitAllowedTokens, Tasks: generative,
		Description: "Only these tokens are generated, and any that are forced. List an end token too, or the text runs to its length.",
	},
	{
		Name: "bad_words",
		kind: badWordsKind, limit: limitBadWords, Tasks: generative,
		Description: "Words that are never generated in their usual tokens, with or without a space before them.",
	},
	{
		Name: "bad_words_ids",
		kind: tokenListsKind, limit: limitTokenLists, Tasks: generative,
		Description: "Runs of tokens that are never generated.",
	},
	{
		Name: "suppress_tokens",
		kind: tokenIDsKind, bounds: "gte=0", limit: limitTokenIDs, Tasks: generative,
		Description: "Tokens that are never generated.",
	},
	{
		Name: "begin_suppress_tokens",
		kind: tokenIDsKind, bounds: "gte=0", limit: limitTokenIDs, Tasks: generative,
		Description: "Tokens that never start the generated text.",
	},
	{
		Name: "forced_bos_token_id",
		kind: tokenIDsKind, bounds: "gte=0", limit: limitTokenIDs, Tasks: generative,
		Description: "The token that must follow an encoder-decoder's start token, or a prompt of one token.",
	},
	{
		Name: "forced_eos_token_id",
		kind: tokenIDsKind, bounds: "gte=0", limit: limitTokenIDs, Tasks: generative,
		Description: "The token that must come last when the length runs out.",
	},
	{
		Name: "remove_invalid_values",
		kind: booleanKind, Builtin: false, Tasks: generative,
		Description: "Replaces NaN and infinite logits with finite ones, instead of failing.",
	},
	{
		Name: "stop", Aliases: []string{"stop_strings", "stop_sequences", "stop_sequence", "stop_words"},
		kind: stringsKind, limit: limitStopStrings, Tasks: generative,
		Description: "Generation ends at the first of these strings.",
	},
	{
		Name: "include_stop_str_in_output",
		kind: booleanKind, Builtin: true, Tasks: generative,
		Description: "Keeps the stop string at the end of the text.",
	},
	{
		Name: "eos_token_id", Aliases: []string{"eos_token_ids"},
		kind: tokenIDsKind, bounds: "gte=0", limit: limitTokenIDs, Tasks: generative,
		Description: "The end tokens, in place of the model's own.",
	},
	{
		Name: "stop_token_ids",
		kind: tokenIDsKind, bounds: "gte=0", limit: limitTokenIDs, Tasks: generative,
		Description: "More end tokens, beside those of eos_token_id.",
	},
	{
		Name: "ignore_eos", Aliases: []string{"ignore_eos_token"},
		kind: booleanKind, Builtin: false, Tasks: generative,
		Description: "Generates past the tokens of eos_token_id.",
	},
	{
		Name: "truncate", Aliases: []string{"truncation", "truncate_prompt_tokens"},
		kind: truncationKind, bounds: "gte=1", Builtin: false, Tasks: generative,
		Description: "Cuts a long text to this many tokens, or with true or -1 to what the context leaves. By default a decoder keeps the end, an encoder-decoder the start.",
	},
	{
		Name: "truncation_direction", Aliases: []string{"truncation_side"},
		kind: choiceKind("right", "left"), Tasks: generative,
		Description: "The end of the text that truncate cuts off.",
	},
	{
		Name: "add_special_tokens",
		kind: booleanKind, Tasks: generative,
		Description: "Adds the tokenizer's start and end tokens to the prompt. Unset, it does for a text and not for a chat.",
	},
	{
		Name: "cache_salt",
		kind: stringKind, limit: limitCacheSalt, Tasks: generative,
		Description: "A secret that keeps this prompt from being reused for requests with another salt, or with none.",
	},
	{
		Name: "skip_special_tokens",
		kind: booleanKind, Builtin: true, Tasks: generative,
		Description: "Leaves special tokens out of the generated text.",
	},
	{
		Name: "return_full_text", Aliases: []string{"echo"}, Opposite: "exclude_input_in_output",
		kind: booleanKind, Builtin: true, Tasks: continuing,
		Description: "Starts the text with the prompt.",
	},
	{
		Name: "clean_up_tokenization_spaces",
		kind: booleanKind, Builtin: false, Tasks: generative,
		Description: "Removes spaces before punctuation and in English contractions.",
	},
	{
		Name: "details",
		kind: booleanKind, Builtin: false, Tasks: generative,
		Description: "Adds the details output: each generated token and its log-probability.",
	},
	{
		Name: "top_n_tokens",
		kind: integerKind, bounds: "gte=0,lte=20", Builtin: 0, Tasks: generative,
		Description: "Adds details, with this many of the likeliest tokens at each step.",
	},
	{
		Name: "decoder_input_details",
		kind: booleanKind, Builtin: false, Tasks: generative,
		Description: "Adds details, with each token of the prompt and its log-probability.",
	},
}
