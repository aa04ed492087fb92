package codecs

import (
	"slices"
	"sync"
)

// parameter declares one key that a request may set. Decoding, validation, the
// JSON Schema and docs/parameters.md all come from these declarations.
type parameter struct {
	name    string
	aliases []string
	// opposite is an alias of a boolean that means the reverse.
	opposite string
	kind     kind
	// bounds is a validator tag, of gt, gte and lte, for the value's numbers.
	bounds string
	// limit checks a decoded value against what this server and model allow.
	limit func(value any, scope *scope) error
	// builtin applies when nothing sets the parameter. It may be nil.
	builtin any
	// whenNull is what null means, where that is not "unset".
	whenNull any
	// keepsList reads an input of one element as a list, as MLServer does.
	keepsList bool
	// samples marks a parameter that only sampling reads.
	samples     bool
	tasks       []string
	description string
}

var parameterTable = slices.Concat(generationParameters, constraintParameters, chatParameters, encoderParameters)

var generationParameters = []parameter{
	{
		name: "max_new_tokens", aliases: []string{"max_tokens", "max_completion_tokens", "max_output_tokens"},
		kind: integerKind, bounds: "gte=1", tasks: generative,
		description: "The most tokens to generate. With no length set: 128, or what the context leaves.",
	},
	{
		name: "min_new_tokens", aliases: []string{"min_tokens"},
		kind: integerKind, bounds: "gte=0", tasks: generative,
		description: "Rules out the end token until this many tokens are generated.",
	},
	{
		name: "max_length",
		kind: integerKind, bounds: "gte=1", tasks: generative,
		description: "Like max_new_tokens, but counts the prompt too.",
	},
	{
		name: "min_length",
		kind: integerKind, bounds: "gte=0", tasks: generative,
		description: "Like min_new_tokens, but counts the prompt too.",
	},
	{
		name: "max_time",
		kind: numberKind, bounds: "gt=0,lte=86400", tasks: generative,
		description: "Seconds after which generation ends with the text so far.",
	},
	{
		name: "do_sample",
		kind: booleanKind, builtin: false, tasks: generative,
		description: "Draws tokens at random instead of taking the likeliest.",
	},
	{
		name: "temperature",
		kind: numberKind, bounds: "gte=0", builtin: 1.0, samples: true, tasks: generative,
		description: "Divides the logits: higher is more varied. 0 is greedy.",
	},
	{
		name: "top_k",
		kind: integerKind, bounds: "gte=-1", builtin: 50, samples: true, tasks: generative,
		description: "Samples from this many of the likeliest tokens. 0 and -1 are off.",
	},
	{
		name: "top_p",
		kind: numberKind, bounds: "gte=0,lte=1", builtin: 1.0, samples: true, tasks: generative,
		description: "Samples from the fewest likeliest tokens that hold this much probability. 1 is off.",
	},
	{
		name: "min_p",
		kind: numberKind, bounds: "gte=0,lte=1", builtin: 0.0, samples: true, tasks: generative,
		description: "Drops tokens whose probability is below this fraction of the likeliest one's. 0 is off.",
	},
	{
		name: "typical_p",
		kind: numberKind, bounds: "gt=0,lte=1", builtin: 1.0, samples: true, tasks: generative,
		description: "Samples from the tokens of most typical surprise that hold this much probability. 1 is off.",
	},
	{
		name: "seed", aliases: []string{"random_seed"},
		kind: seedKind, tasks: generative,
		description: "Makes sampling repeatable. Unset or -1 draws one; the reply reports it.",
	},
	{
		name: "num_return_sequences", aliases: []string{"n"},
		kind: integerKind, bounds: "gte=1", limit: limitReturnSequences, builtin: 1, tasks: generative,
		description: "Sequences to return for each text. More than one needs sampling or as many beams.",
	},
	{
		name: "best_of",
		kind: integerKind, bounds: "gte=1", limit: limitReturnSequences, tasks: generative,
		description: "Samples this many sequences and returns those of highest mean log-probability. It cannot be streamed.",
	},
	{
		name: "num_beams",
		kind: integerKind, bounds: "gte=1", limit: limitBeams, builtin: 1, tasks: generative,
		description: "Above 1, searches this many continuations at once and returns the likeliest.",
	},
	{
		name: "length_penalty",
		kind: numberKind, bounds: "gte=-100,lte=100", builtin: 1.0, tasks: generative,
		description: "A beam's score is divided by its length to this power: higher favours longer texts.",
	},
	{
		name: "early_stopping",
		kind: earlyStoppingKind, builtin: false, tasks: generative,
		description: "Ends a beam search once num_beams texts are finished (true), or a better one is unlikely (false) or impossible (never).",
	},
	{
		name: "repetition_penalty",
		kind: numberKind, bounds: "gt=0", builtin: 1.0, tasks: generative,
		description: "Above 1, discourages tokens that are in the prompt or already generated.",
	},
	{
		name: "frequency_penalty",
		kind: numberKind, bounds: "gte=-2,lte=2", builtin: 0.0, tasks: generative,
		description: "Subtracted from a token's logit for each time it has been generated.",
	},
	{
		name: "presence_penalty",
		kind: numberKind, bounds: "gte=-2,lte=2", builtin: 0.0, tasks: generative,
		description: "Subtracted from a token's logit once it has been generated.",
	},
	{
		name: "no_repeat_ngram_size",
		kind: integerKind, bounds: "gte=0,lte=256", builtin: 0, tasks: generative,
		description: "No run of this many tokens repeats, the prompt included. 0 is off.",
	},
	{
		name: "logit_bias",
		kind: logitBiasKind, limit: limitLogitBias, tasks: generative,
		description: "Added to these tokens' logits, before the penalties.",
	},
	{
		name: "bad_words_ids",
		kind: tokenListsKind, limit: limitTokenLists, tasks: generative,
		description: "Runs of tokens that are never generated.",
	},
	{
		name: "suppress_tokens",
		kind: tokenIDsKind, bounds: "gte=0", limit: limitTokenIDs, tasks: generative,
		description: "Tokens that are never generated.",
	},
	{
		name: "forced_bos_token_id",
		kind: tokenIDsKind, bounds: "gte=0", limit: limitTokenIDs, tasks: generative,
		description: "The token that must follow an encoder-decoder's start token, or a prompt of one token.",
	},
	{
		name: "forced_eos_token_id",
		kind: tokenIDsKind, bounds: "gte=0", limit: limitTokenIDs, tasks: generative,
		description: "The token that must come last when the length runs out.",
	},
	{
		name: "stop", aliases: []string{"stop_strings", "stop_sequences", "stop_sequence", "stop_words"},
		kind: stringsKind, limit: limitStopStrings, tasks: generative,
		description: "Generation ends at the first of these strings.",
	},
	{
		name: "include_stop_str_in_output",
		kind: booleanKind, builtin: true, tasks: generative,
		description: "Keeps the stop string at the end of the text.",
	},
	{
		name: "eos_token_id", aliases: []string{"eos_token_ids"},
		kind: tokenIDsKind, bounds: "gte=0", limit: limitTokenIDs, tasks: generative,
		description: "The end tokens, in place of the model's own.",
	},
	{
		name: "stop_token_ids",
		kind: tokenIDsKind, bounds: "gte=0", limit: limitTokenIDs, tasks: generative,
		description: "More end tokens, beside those of eos_token_id.",
	},
	{
		name: "ignore_eos", aliases: []string{"ignore_eos_token"},
		kind: booleanKind, builtin: false, tasks: generative,
		description: "Generates past the tokens of eos_token_id.",
	},
	{
		name: "truncate", aliases: []string{"truncation", "truncate_prompt_tokens"},
		kind: truncationKind, bounds: "gte=1", builtin: false, tasks: generative,
		description: "Cuts a long text to this many tokens, or with true to what the context leaves. A decoder keeps the end, an encoder-decoder the start.",
	},
	{
		name: "return_full_text", aliases: []string{"echo"}, opposite: "exclude_input_in_output",
		kind: booleanKind, builtin: true, tasks: []string{TaskTextGeneration},
		description: "Starts the text with the prompt.",
	},
	{
		name: "clean_up_tokenization_spaces",
		kind: booleanKind, builtin: false, tasks: generative,
		description: "Removes spaces before punctuation and in English contractions.",
	},
	{
		name: "details",
		kind: booleanKind, builtin: false, tasks: generative,
		description: "Adds the details output: each generated token and its log-probability.",
	},
	{
		name: "top_n_tokens",
		kind: integerKind, bounds: "gte=0,lte=20", builtin: 0, tasks: generative,
		description: "Adds details, with this many of the likeliest tokens at each step.",
	},
	{
		name: "decoder_input_details",
		kind: booleanKind, builtin: false, tasks: generative,
		description: "Adds details, with each token of the prompt and its log-probability.",
	},
}

// spellings are all the keys that set p, its name first.
func (p *parameter) spellings() []string {
	names := append([]string{p.name}, p.aliases...)
	if p.opposite != "" {
		names = append(names, p.opposite)
	}
	return names
}

// scope is the parameters of one task, and the limits of one model.
type scope struct {
	// allowlist has every spelling of each parameter.
	allowlist map[string]*parameter
	builtin   values
	limits    Limits
	// vocabSize is 0 when token ids have no known bound.
	vocabSize int
}

// taskScopes spares each request the building of an allowlist.
var taskScopes sync.Map

// scopeOf is for reading a request, which needs no vocabulary.
func scopeOf(task string, limits Limits) *scope {
	shared, ok := taskScopes.Load(task)
	if !ok {
		shared, _ = taskScopes.LoadOrStore(task, newScope(task, Limits{}, 0))
	}
	s := *shared.(*scope)
	s.limits = limits.withDefaults()
	return &s
}

func newScope(task string, limits Limits, vocabSize int) *scope {
	s := &scope{allowlist: map[string]*parameter{}, builtin: values{}, limits: limits.withDefaults(), vocabSize: vocabSize}
	for i := range parameterTable {
		p := &parameterTable[i]
		if !slices.Contains(p.tasks, task) {
			continue
		}
		for _, name := range p.spellings() {
			s.allowlist[name] = p
		}
		if p.builtin != nil {
			s.builtin[p.name] = p.builtin
		}
	}
	return s
}
