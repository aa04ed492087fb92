package speech

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
)

// undetected holds the place of a language that the model has yet to name.
const undetected = -1

// opening is the tokens that start every window's text, as transformers chooses them: the
// start, the language, the task, and whether there are timestamps.
func (c *generationConfig) opening(values params.Values, timestamps bool) ([]int32, error) {
	language, task := params.ValueOf[string](values, "language"), params.ValueOf[string](values, "task")
	if !c.Multilingual {
		if _, name, _ := tokenizer.WhisperLanguage(language); language != "" && name != english {
			return nil, codecs.Refuse("language", "this model knows only English; leave it out, or serve a multilingual model")
		} else if task == "translate" {
			return nil, codecs.Refuse("task", "this model knows only English, and cannot translate; serve a multilingual model")
		}
		language, task = "", ""
	}
	if task == "transcribe" && len(c.Tasks) == 0 { // OpenAI's route always sends it, and older files list no tasks.
		task = ""
	}
	tokens := []int32{c.Start, undetected}
	if language == "" && task == "" {
		for i, forced := range c.Forced {
			if forced[1] != nil && i == 0 {
				tokens[1] = *forced[1]
			} else if forced[1] != nil {
				tokens = append(tokens, *forced[1])
			}
		}
	}
	if language != "" {
		var err error
		if tokens[1], err = c.languageToken(language); err != nil {
			return nil, err
		}
	}
	if tokens[1] == undetected && len(c.Languages) == 0 {
		tokens = slices.Delete(tokens, 1, 2)
	}
	if token, known := c.Tasks[cmp.Or(task, "transcribe")]; known && (language != "" || task != "") {
		tokens = append(tokens, token)
	} else if task != "" {
		return nil, codecs.Refuse("task", "the model's %s has no task_to_id for it; leave it out", source.GenerationConfigFile)
	}
	return c.withTimestamps(tokens, timestamps)
}

func (c *generationConfig) withTimestamps(tokens []int32, timestamps bool) ([]int32, error) {
	switch last := len(tokens) - 1; {
	case c.NoTimestamps == 0 && timestamps:
		return nil, codecs.Invalid("timestamps, which a long recording also takes, need no_timestamps_token_id in the model's %s", source.GenerationConfigFile)
	case timestamps && tokens[last] == c.NoTimestamps:
		return tokens[:last], nil
	case !timestamps && c.NoTimestamps != 0 && tokens[last] != c.NoTimestamps:
		return append(tokens, c.NoTimestamps), nil
	default:
		return tokens, nil
	}
}

func (c *generationConfig) languageToken(language string) (int32, error) {
	spelled, _, _ := tokenizer.WhisperLanguage(language)
	// A tuned model may have languages of its own.
	for _, spelling := range []string{spelled, language, "<|" + language + "|>"} {
		if token, known := c.Languages[spelling]; known {
			return token, nil
		}
	}
	return 0, codecs.Refuse("language", `%.40q is not in the model's lang_to_id; send a code such as "de" or a name such as "german", or leave it out`, language)
}

const english = "english"

// languageOf names the language of an opening. It is empty if nothing tells it.
func (c *generationConfig) languageOf(opening []int32) string {
	if !c.Multilingual {
		return english
	}
	for _, spelled := range slices.Sorted(maps.Keys(c.Languages)) {
		if slices.Contains(opening, c.Languages[spelled]) {
			_, name, _ := tokenizer.WhisperLanguage(spelled)
			return cmp.Or(name, spelled)
		}
	}
	return ""
}
