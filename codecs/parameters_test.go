package codecs_test

import (
	"flag"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
	"github.com/ortserve/ortserve/codecs/resolve"
	v2 "github.com/ortserve/ortserve/v2"
)

var updateDocs = flag.Bool("update", false, "rewrite the table in docs/reference/parameters.md")

type optionsChange func(*codecs.GenerateOptions)

func withSampling(change optionsChange) optionsChange {
	return func(o *codecs.GenerateOptions) { o.DoSample = true; change(o) }
}

// parameterCases give, for each parameter, JSON values with their effect on the
// options, and JSON values with the reason for refusing them.
var parameterCases = map[string]struct {
	// beside is JSON members that the parameter needs.
	beside  string
	accepts map[string]optionsChange
	refuses map[string]string
}{
	"max_new_tokens": {
		accepts: map[string]optionsChange{
			`20 | 20.0 | "20" | " 20.0 " | 2e1`: func(o *codecs.GenerateOptions) { o.MaxNewTokens, o.LengthIsDefault = 20, false },
		},
		refuses: map[string]string{
			`0 | -1 | 20.5 | "many" | "" | true | [20] | {}`: "must be an integer of 1 or more, not ",
			`2147483648 | 1e300 | 18446744073709551615`:      "exceeds the largest integer allowed, 2147483647",
		},
	},
	"min_new_tokens": {
		accepts: map[string]optionsChange{`5`: func(o *codecs.GenerateOptions) { o.MinNewTokens = 5 }, `0`: func(*codecs.GenerateOptions) {}},
		refuses: map[string]string{`-1`: "must be an integer of 0 or more, not -1"},
	},
	"max_length": {
		accepts: map[string]optionsChange{`20`: func(o *codecs.GenerateOptions) { o.MaxLength, o.LengthIsDefault = 20, false }},
		refuses: map[string]string{`0`: "must be an integer of 1 or more, not 0"},
	},
	"min_length": {
		accepts: map[string]optionsChange{`9`: func(o *codecs.GenerateOptions) { o.MinLength = 9 }},
		refuses: map[string]string{`-2`: "must be an integer of 0 or more, not -2"},
	},
	"max_time": {
		accepts: map[string]optionsChange{
			`1.5 | "1.5"`: func(o *codecs.GenerateOptions) { o.MaxTime = 1500 * time.Millisecond },
			`1e-30`:       func(o *codecs.GenerateOptions) { o.MaxTime = time.Nanosecond },
		},
		refuses: map[string]string{`0 | 1e20 | "2s"`: "must be a number above 0 and at most 86400"},
	},
	"do_sample": {
		accepts: map[string]optionsChange{
			`true | "true" | "True" | 1 | "1"`: func(o *codecs.GenerateOptions) { o.DoSample = true },
			`false | "False" | 0`:              func(*codecs.GenerateOptions) {},
		},
		refuses: map[string]string{`2 | "yes" | 0.5 | ""`: "must be true or false"},
	},
	"temperature": {
		accepts: map[string]optionsChange{
			`0.4 | "0.4" | ".4"`: withSampling(func(o *codecs.GenerateOptions) { o.Temperature = 0.4 }),
			`100`:                withSampling(func(o *codecs.GenerateOptions) { o.Temperature = 100 }),
			`0 | 0.0`:            func(o *codecs.GenerateOptions) { o.Temperature = 0 },
		},
		refuses: map[string]string{`-0.1 | "NaN" | "inf" | "0,7" | false`: "must be a number of 0 or more"},
	},
	"top_k": {
		accepts: map[string]optionsChange{
			`7`:      withSampling(func(o *codecs.GenerateOptions) { o.TopK = 7 }),
			`0 | -1`: withSampling(func(o *codecs.GenerateOptions) { o.TopK = 0 }),
		},
		refuses: map[string]string{`-2 | 0.9`: "must be an integer of -1 or more"},
	},
	"top_p": {
		accepts: map[string]optionsChange{
			`0.9`:     withSampling(func(o *codecs.GenerateOptions) { o.TopP = 0.9 }),
			`1 | 1.0`: withSampling(func(*codecs.GenerateOptions) {}),
			`0`:       withSampling(func(o *codecs.GenerateOptions) { o.TopK = 1 }),
		},
		refuses: map[string]string{`1.01 | -0.1 | 90`: "must be a number from 0 to 1"},
	},
	"min_p": {
		accepts: map[string]optionsChange{`0.05`: withSampling(func(o *codecs.GenerateOptions) { o.MinP = 0.05 })},
		refuses: map[string]string{`2 | -1`: "must be a number from 0 to 1"},
	},
	"typical_p": {
		accepts: map[string]optionsChange{`0.3`: withSampling(func(o *codecs.GenerateOptions) { o.TypicalP = 0.3 })},
		refuses: map[string]string{`0 | 1.5`: "must be a number above 0 and at most 1"},
	},
	"seed": {
		accepts: map[string]optionsChange{
			`0 | "0" | 0.0`:                         func(o *codecs.GenerateOptions) { o.Seed = 0 },
			`9007199254740993 | "9007199254740993"`: func(o *codecs.GenerateOptions) { o.Seed = 1<<53 + 1 },
			`"18446744073709551615"`:                func(o *codecs.GenerateOptions) { o.Seed = 1<<64 - 1 },
		},
		refuses: map[string]string{`-2 | 1.5 | 1e18 | "18446744073709551616" | "abc"`: "must be an integer from -1 to 2^64-1"},
	},
	"num_return_sequences": {
		beside:  `"do_sample": true,`,
		accepts: map[string]optionsChange{`16`: withSampling(func(o *codecs.GenerateOptions) { o.NumReturnSequences = 16 })},
		refuses: map[string]string{`0`: "must be an integer of 1 or more", `17`: "17 exceeds the limit of 16 (--max-return-sequences)"},
	},
	"repetition_penalty": {
		accepts: map[string]optionsChange{`1.2`: func(o *codecs.GenerateOptions) { o.RepetitionPenalty = 1.2 }},
		refuses: map[string]string{`0 | -1`: "must be a number above 0"},
	},
	"frequency_penalty": {
		accepts: map[string]optionsChange{`-2`: func(o *codecs.GenerateOptions) { o.FrequencyPenalty = -2 }},
		refuses: map[string]string{`2.1 | -2.1`: "must be a number from -2 to 2"},
	},
	"presence_penalty": {
		accepts: map[string]optionsChange{`0.5`: func(o *codecs.GenerateOptions) { o.PresencePenalty = 0.5 }},
		refuses: map[string]string{`3`: "must be a number from -2 to 2, not 3"},
	},
	"no_repeat_ngram_size": {
		accepts: map[string]optionsChange{`3`: func(o *codecs.GenerateOptions) { o.NoRepeatNgramSize = 3 }},
		refuses: map[string]string{`-1 | 257`: "must be an integer from 0 to 256"},
	},
	"stop": {
		accepts: map[string]optionsChange{
			`["a", "\n"] | "[\"a\", \"\\n\"]"`: func(o *codecs.GenerateOptions) { o.Stop = []string{"a", "\n"} },
			`" a,b" | [" a,b"]`:                func(o *codecs.GenerateOptions) { o.Stop = []string{" a,b"} },
			`"[INST]"`:                         func(o *codecs.GenerateOptions) { o.Stop = []string{"[INST]"} },
			`"[1]"`:                            func(o *codecs.GenerateOptions) { o.Stop = []string{"[1]"} },
			`[] | "" | "[]" | [""]`:            func(*codecs.GenerateOptions) {},
		},
		refuses: map[string]string{
			`5 | ["a", 5] | [["a"]] | [null]`:          "must be a string or a list of strings",
			`["a", ""]`:                                "cannot be empty",
			`"['a', 'b']"`:                             "write it as JSON",
			`[` + strings.Repeat(`"a", `, 16) + `"a"]`: "17 strings exceed the limit of 16 (--max-stop-strings)",
			`"` + strings.Repeat("a", 1025) + `"`:      "has 1025 bytes, and a stop string may have 1024",
		},
	},
	"include_stop_str_in_output": {
		accepts: map[string]optionsChange{`false`: func(o *codecs.GenerateOptions) { o.IncludeStop = false }},
		refuses: map[string]string{`"no"`: `must be true or false, not "no"`},
	},
	"eos_token_id": {
		accepts: map[string]optionsChange{
			`99 | "99" | [99.0]`: func(o *codecs.GenerateOptions) { o.EOSTokenIDs = []int32{99} },
			`[0, 5] | "[0, 5]"`:  func(o *codecs.GenerateOptions) { o.EOSTokenIDs = []int32{0, 5} },
			`[]`:                 func(o *codecs.GenerateOptions) { o.EOSTokenIDs = nil },
		},
		refuses: map[string]string{
			`-1 | [1, -1] | "</s>" | "[1," | 1.5`:    "must be a token id or a list of token ids",
			`100 | [1, 100]`:                         "100 is not one of this model's token ids, which run from 0 to 99",
			`[` + strings.Repeat(`1, `, 1024) + `1]`: "1025 token ids exceed the limit of 1024",
		},
	},
	"stop_token_ids": {
		accepts: map[string]optionsChange{
			`[5]`: func(o *codecs.GenerateOptions) { o.EOSTokenIDs = []int32{2, 5} },
			`[]`:  func(*codecs.GenerateOptions) {},
		},
		refuses: map[string]string{`[100]`: "100 is not one of this model's token ids"},
	},
	"ignore_eos": {
		accepts: map[string]optionsChange{`true`: func(o *codecs.GenerateOptions) { o.EOSTokenIDs = nil }},
		refuses: map[string]string{`[]`: "must be true or false, not []"},
	},
	"num_beams": {
		accepts: map[string]optionsChange{
			`16 | "16"`: func(o *codecs.GenerateOptions) { o.NumBeams, o.LengthPenalty = 16, 1 },
			`1`:         func(*codecs.GenerateOptions) {},
		},
		refuses: map[string]string{`0`: "must be an integer of 1 or more", `17`: "exceeds the limit of 16 (--max-beams)"},
	},
	"length_penalty": {
		beside:  `"num_beams": 2,`,
		accepts: map[string]optionsChange{`-0.5`: func(o *codecs.GenerateOptions) { o.NumBeams, o.LengthPenalty = 2, -0.5 }},
		refuses: map[string]string{`1e9 | "long"`: "must be a number from -100 to 100"},
	},
	"early_stopping": {
		beside: `"num_beams": 2,`,
		accepts: map[string]optionsChange{
			`true | "True"`: func(o *codecs.GenerateOptions) {
				o.NumBeams, o.LengthPenalty, o.EarlyStopping = 2, 1, codecs.StopWhenEnoughFinished
			},
			`"never"`: func(o *codecs.GenerateOptions) {
				o.NumBeams, o.LengthPenalty, o.EarlyStopping = 2, 1, codecs.StopWhenUnableToImprove
			},
			`false`: func(o *codecs.GenerateOptions) { o.NumBeams, o.LengthPenalty = 2, 1 },
		},
		refuses: map[string]string{`"always" | {} | []`: `must be true, false or "never"`},
	},
	"best_of": {
		beside: `"do_sample": true,`,
		accepts: map[string]optionsChange{
			`1`: withSampling(func(*codecs.GenerateOptions) {}),
			`3`: withSampling(func(o *codecs.GenerateOptions) { o.NumReturnSequences, o.Details = 3, true }),
		},
		refuses: map[string]string{`0`: "must be an integer of 1 or more", `17`: "exceeds the limit of 16 (--max-return-sequences)"},
	},
	"logit_bias": {
		accepts: map[string]optionsChange{
			`{"5": -100, "6": 0.5} | "{\"5\": -100, \"6\": 0.5}"`: func(o *codecs.GenerateOptions) { o.LogitBias = map[int32]float32{5: -100, 6: 0.5} },
		},
		refuses: map[string]string{
			`[5] | {"a": 1} | {"5": 101} | {"-1": 1} | "5"`: "must be an object from token ids to numbers from -100 to 100",
			`{"100": 1}`: "is not one of this model's token ids",
		},
	},
	"top_n_tokens": {
		accepts: map[string]optionsChange{`20`: func(o *codecs.GenerateOptions) { o.TopTokens, o.Details = 20, true }, `0`: func(*codecs.GenerateOptions) {}},
		refuses: map[string]string{`-1 | 21`: "must be an integer from 0 to 20"},
	},
	"decoder_input_details": {
		accepts: map[string]optionsChange{`true`: func(o *codecs.GenerateOptions) { o.PromptDetails, o.Details = true, true }},
		refuses: map[string]string{`7`: "must be true or false, not 7"},
	},
	"bad_words_ids": {
		accepts: map[string]optionsChange{`[[5], [6, 7]] | "[[5], [6, 7]]"`: func(o *codecs.GenerateOptions) { o.BadWords = [][]int32{{5}, {6, 7}} }},
		refuses: map[string]string{
			`[5, 6] | 5 | [["a"]]`: "must be a list of lists of token ids",
			`[[]]`:                 "cannot be empty",
			`[[100]] | [[-1]]`:     "is not one of this model's token ids",
		},
	},
	"suppress_tokens": {
		accepts: map[string]optionsChange{`[5, 6]`: func(o *codecs.GenerateOptions) { o.SuppressTokens = []int32{5, 6} }},
		refuses: map[string]string{`[100]`: "is not one of this model's token ids"},
	},
	"forced_bos_token_id": {
		accepts: map[string]optionsChange{`0`: func(o *codecs.GenerateOptions) { o.ForcedBOS = []int32{0} }},
		refuses: map[string]string{`100`: "is not one of this model's token ids"},
	},
	"forced_eos_token_id": {
		accepts: map[string]optionsChange{`2 | [2]`: func(o *codecs.GenerateOptions) { o.ForcedEOS = []int32{2} }},
		refuses: map[string]string{`"end"`: "must be a token id"},
	},
	"top_h": {
		accepts: map[string]optionsChange{`0.4`: withSampling(func(o *codecs.GenerateOptions) { o.TopH = 0.4 })},
		refuses: map[string]string{`0 | 1.5`: "must be a number above 0 and at most 1"},
	},
	"epsilon_cutoff": {
		accepts: map[string]optionsChange{`3e-4`: withSampling(func(o *codecs.GenerateOptions) { o.EpsilonCutoff = 3e-4 })},
		refuses: map[string]string{`-1 | 2`: "must be a number from 0 to 1"},
	},
	"eta_cutoff": {
		accepts: map[string]optionsChange{`3e-4`: withSampling(func(o *codecs.GenerateOptions) { o.EtaCutoff = 3e-4 })},
		refuses: map[string]string{`-1 | 2`: "must be a number from 0 to 1"},
	},
	"renormalize_logits": {
		accepts: map[string]optionsChange{`true`: func(o *codecs.GenerateOptions) { o.RenormalizeLogits = true }},
		refuses: map[string]string{`7`: "must be true or false"},
	},
	"remove_invalid_values": {
		accepts: map[string]optionsChange{`true`: func(o *codecs.GenerateOptions) { o.RemoveInvalidValues = true }},
		refuses: map[string]string{`7`: "must be true or false"},
	},
	"exponential_decay_length_penalty": {
		accepts: map[string]optionsChange{
			`[5, 1.5] | "[5, 1.5]"`: func(o *codecs.GenerateOptions) { o.DecayStart, o.DecayFactor = 5, 1.5 },
			`[]`:                    func(*codecs.GenerateOptions) {},
		},
		refuses: map[string]string{`5 | [5] | [-1, 2] | [5, 0] | [1.5, 5] | [1, 2, 3]`: "must be a pair of a token count and a factor above 0"},
	},
	"encoder_repetition_penalty": {
		accepts: map[string]optionsChange{`1.5`: func(o *codecs.GenerateOptions) { o.EncoderRepetitionPenalty = 1.5 }},
		refuses: map[string]string{`0`: "must be a number above 0"},
	},
	"encoder_no_repeat_ngram_size": {
		accepts: map[string]optionsChange{`3`: func(o *codecs.GenerateOptions) { o.EncoderNoRepeatNgramSize = 3 }},
		refuses: map[string]string{`-1 | 257`: "must be an integer from 0 to 256"},
	},
	"sequence_bias": {
		accepts: map[string]optionsChange{
			`[[[5, 6], -2]] | "[[[5, 6], -2]]" | [[[5, 6], 1], [[5, 6], -2]]`: func(o *codecs.GenerateOptions) { o.SequenceBias = []codecs.SequenceBias{{[]int32{5, 6}, -2}} },
			`[[[5], "-inf"]]`: func(o *codecs.GenerateOptions) {
				o.SequenceBias = []codecs.SequenceBias{{[]int32{5}, float32(math.Inf(-1))}}
			},
		},
		refuses: map[string]string{
			`[5] | [[5, 1]] | [[[], 1]] | [[[5], "inf"]] | [[[5], {}]] | {"5": 1}`: "must be a list of pairs",
			`[[[100], 1]] | [[[-1], 1]]`: "is not one of this model's token ids",
		},
	},
	"allowed_token_ids": {
		accepts: map[string]optionsChange{`[5, 6]`: func(o *codecs.GenerateOptions) { o.AllowedTokens = []int32{5, 6} }},
		refuses: map[string]string{`[100]`: "is not one of this model's token ids", `[]`: "an empty list allows no token"},
	},
	"bad_words": {
		accepts: map[string]optionsChange{
			`["mill"] | "mill"`: func(o *codecs.GenerateOptions) { o.BadTexts = []string{"mill"} },
			`[] | "" | [""]`:    func(*codecs.GenerateOptions) {},
		},
		refuses: map[string]string{`[" "]`: "cannot be blank", `"` + strings.Repeat("a", 16385) + `"`: "16385 bytes exceed the limit of 16384"},
	},
	"begin_suppress_tokens": {
		accepts: map[string]optionsChange{`[5, 6]`: func(o *codecs.GenerateOptions) { o.BeginSuppressTokens = []int32{5, 6} }},
		refuses: map[string]string{`[100]`: "is not one of this model's token ids"},
	},
	"truncation_direction": {
		accepts: map[string]optionsChange{`"Right"`: func(o *codecs.GenerateOptions) { o.TruncateSide = "right" }},
		refuses: map[string]string{`"top"`: "must be right or left"},
	},
	"add_special_tokens": {
		accepts: map[string]optionsChange{`false`: func(o *codecs.GenerateOptions) { o.NoSpecialTokens = true }, `true`: func(*codecs.GenerateOptions) {}},
		refuses: map[string]string{`7`: "must be true or false"},
	},
	"cache_salt": {
		accepts: map[string]optionsChange{`"pepper"`: func(o *codecs.GenerateOptions) { o.CacheSalt = "pepper" }},
		refuses: map[string]string{`{}`: "must be a string", `"` + strings.Repeat("a", 1025) + `"`: "1025 bytes exceed the limit of 1024"},
	},
	"skip_special_tokens": {
		accepts: map[string]optionsChange{`false`: func(o *codecs.GenerateOptions) { o.KeepSpecialTokens = true }},
		refuses: map[string]string{`7`: "must be true or false"},
	},
	"truncate": {
		accepts: map[string]optionsChange{
			`true | "True" | "longest_first" | -1`: func(o *codecs.GenerateOptions) { o.Truncate = true },
			`1 | "1"`:                              func(o *codecs.GenerateOptions) { o.Truncate, o.TruncateTo = true, 1 },
			`false | "do_not_truncate"`:            func(*codecs.GenerateOptions) {},
		},
		refuses: map[string]string{`0 | -5 | "left"`: "must be true, false or a token count of 1 or more"},
	},
	"return_full_text": {
		accepts: map[string]optionsChange{`false`: func(o *codecs.GenerateOptions) { o.ReturnFullText = false }},
		refuses: map[string]string{`"full"`: "must be true or false"},
	},
	"clean_up_tokenization_spaces": {
		accepts: map[string]optionsChange{`true`: func(o *codecs.GenerateOptions) { o.CleanUpTokenizationSpaces = true }},
		refuses: map[string]string{`{}`: "must be true or false, not an object"},
	},
	"details": {
		accepts: map[string]optionsChange{`true`: func(o *codecs.GenerateOptions) { o.Details = true }},
		refuses: map[string]string{`7`: "must be true or false, not 7"},
	},
}

func TestEveryParameterAndAlias(t *testing.T) {
	config := resolve.Config{Strict: true, VocabSize: 100, ModelDefaults: kwargs(t, `{"eos_token_id": 2}`), Settings: kwargs(t, `{"seed": 1}`)}
	defaults := codecs.GenerateOptions{
		Decoding: codecs.Decoding{
			Temperature: 1, TopK: 50, TopP: 1, TypicalP: 1, Seed: 1,
			RepetitionPenalty: 1, EncoderRepetitionPenalty: 1, EOSTokenIDs: []int32{2},
		},
		LengthIsDefault: true, NumReturnSequences: 1, IncludeStop: true, ReturnFullText: true,
	}
	for _, p := range params.Generation {
		cases := parameterCases[p.Name]
		require.NotEmpty(t, cases.accepts, p.Name)
		require.NotEmpty(t, cases.refuses, p.Name)
		for _, name := range append([]string{p.Name}, p.Aliases...) {
			t.Run(name, func(t *testing.T) {
				request := func(value string) *v2.InferRequest {
					return promptWith(t, fmt.Sprintf(`{%s %q: %s}`, cases.beside, name, value))
				}
				for spellings, change := range cases.accepts {
					want := defaults
					change(&want)
					for value := range strings.SplitSeq(spellings, " | ") {
						call, _ := accepted(t, config, request(value))
						assert.Equal(t, want, call.Options, value)
					}
				}
				for spellings, reason := range cases.refuses {
					for value := range strings.SplitSeq(spellings, " | ") {
						message := refusal(t, config, request(value))
						assert.Regexp(t, "^"+name+": ", message)
						assert.Contains(t, message, reason)
					}
				}
				call, _ := accepted(t, config, promptWith(t, fmt.Sprintf(`{%q: null}`, name)))
				assert.Equal(t, defaults, call.Options)
			})
		}
	}
}

func TestOppositeAlias(t *testing.T) {
	call, _ := accepted(t, resolve.Config{}, promptWith(t, `{"exclude_input_in_output": true, "echo": false}`))
	assert.False(t, call.Options.ReturnFullText)
}

var encoderTasks = []string{
	codecs.TaskFeatureExtraction, codecs.TaskFillMask, codecs.TaskQuestionAnswering, codecs.TaskSentenceEmbeddings, codecs.TaskSentenceSimilarity,
	codecs.TaskTextClassification, codecs.TaskTextRanking, codecs.TaskTokenClassification, codecs.TaskZeroShotClassification,
}

func TestParameterDocs(t *testing.T) {
	truncates := func(p params.Parameter) bool { return slices.Equal(p.Tasks, params.Encoder[0].Tasks) }
	checkDocs(t, "generation", slices.Concat(params.Generation, params.Constraints, params.Chat))
	for _, task := range encoderTasks {
		own := slices.DeleteFunc(slices.Clone(params.Encoder), func(p params.Parameter) bool {
			return !slices.Contains(p.Tasks, task) || truncates(p)
		})
		if len(own) > 0 && task != codecs.TaskSentenceSimilarity {
			checkDocs(t, task, own)
		}
	}
	for _, task := range mediaTasks {
		checkDocs(t, task, slices.DeleteFunc(slices.Concat(params.Media, params.Speech, params.Encoder), func(p params.Parameter) bool { return !slices.Contains(p.Tasks, task) }))
	}
	checkDocs(t, "truncation", slices.DeleteFunc(slices.Clone(params.Encoder), func(p params.Parameter) bool { return !truncates(p) }))
}

func checkDocs(t *testing.T, name string, parameters []params.Parameter) {
	const path, end = "../docs/reference/parameters.md", "<!-- end of table -->"
	begin := "<!-- " + name + " table: go test ./codecs -run TestParameterDocs -update -->\n"
	var table strings.Builder
	table.WriteString("\n| Name | Value | Default | Meaning | Aliases |\n|---|---|---|---|---|\n")
	for _, p := range parameters {
		builtin := "unset"
		if p.Builtin != nil {
			builtin = fmt.Sprint(p.Builtin)
		}
		aliases := strings.Join(convertAll(p.Spellings()[1:], func(name string) string { return "`" + name + "`" }), ", ")
		if p.Opposite != "" {
			aliases += " (reversed)"
		}
		fmt.Fprintf(&table, "| `%s` | %s | %s | %s | %s |\n", p.Name, p.Expectation(), builtin, p.Description, aliases)
	}

	page, err := os.ReadFile(path)
	require.NoError(t, err)
	before, rest, _ := strings.Cut(string(page), begin)
	_, after, found := strings.Cut(rest, end)
	require.True(t, found, "the markers of the %s table are missing", name)
	want := before + begin + table.String() + "\n" + end + after
	if *updateDocs {
		require.NoError(t, os.WriteFile(path, []byte(want), 0o644))
		return
	}
	assert.Equal(t, want, string(page), "run: go test ./codecs -run TestParameterDocs -update")
}

func TestTheTableHasEveryTaskAndNoOther(t *testing.T) {
	named := map[string]bool{}
	for _, p := range params.Table {
		for _, task := range p.Tasks {
			named[task] = true
		}
	}
	assert.ElementsMatch(t, slices.Concat(codecs.GenerativeTasks(), encoderTasks, mediaTasks), slices.Collect(maps.Keys(named)))
}
