package encode

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/encode/tasks"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

const sentenceConfigFile = "config_sentence_transformers.json"

// transformerFiles are the names that the first module's config has had, newest first.
var transformerFiles = []string{
	"sentence_bert_config.json", "sentence_roberta_config.json", "sentence_distilbert_config.json", "sentence_camembert_config.json",
	"sentence_albert_config.json", "sentence_xlm-roberta_config.json", "sentence_xlnet_config.json",
}

// The classes of sentence-transformers that are served.
const (
	embedderClass     = "SentenceTransformer"
	crossEncoderClass = "CrossEncoder"
)

// sentenceConfig is config_sentence_transformers.json.
type sentenceConfig struct {
	Class    string `json:"model_type"`
	Versions struct {
		Library string `json:"sentence_transformers"`
	} `json:"__version__"`
	Prompts       map[string]string `json:"prompts"`
	DefaultPrompt string            `json:"default_prompt_name"`
	Dimensions    *int              `json:"truncate_dim"`
	Similarity    string            `json:"similarity_fn_name"`
	Activation    string            `json:"activation_fn"`
}

// readSavedClass is the class of sentence-transformers that saved the folder. It is
// empty without a modules.json, and the library then reads none of its files.
func readSavedClass(ctx context.Context, s *source.Model) (string, error) {
	if !slices.Contains(s.Names, source.ModulesFile) {
		return "", nil
	}
	config, err := s.ReadOptionalObject(ctx, sentenceConfigFile)
	class, _ := config["model_type"].(string)
	return cmp.Or(class, embedderClass), err
}

// decodeObject fills a struct from an object that has been parsed already.
func decodeObject(object map[string]any, into any) error {
	text, err := json.Marshal(object)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

// checkClosed is for an object that the library passes to a function as its
// arguments, so that no key of it is ever passed over.
func checkClosed(table keys.Table, object map[string]any) error {
	if err := table.Check(object, keys.Writer{}); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if !table.Has(key) {
			return fmt.Errorf("%.60s: this key is not supported, and ignoring it could change the model's answers", key)
		}
	}
	return nil
}

func (m *sentenceModel) readConfig(object map[string]any) error {
	config := &m.sentenceConfig
	if err := decodeObject(object, config); err != nil {
		return err
	}
	m.writer = keys.SentenceTransformers.At(config.Versions.Library)
	if _, found := config.Prompts[config.DefaultPrompt]; config.DefaultPrompt != "" && !found {
		return fmt.Errorf("default_prompt_name %q is not among its prompts", config.DefaultPrompt)
	}
	if config.Dimensions != nil && *config.Dimensions < 1 {
		return fmt.Errorf("truncate_dim: %d leaves no dimensions", *config.Dimensions)
	}
	// The library takes the cosine for a name that it does not know.
	if tasks.Similarities[config.Similarity] == nil {
		config.Similarity = "cosine"
	}
	return sentenceConfigKeys.Check(object, m.writer)
}

// transformerConfig is sentence_bert_config.json.
type transformerConfig struct {
	// MaxTokens is 1e30 for no limit.
	MaxTokens  float64 `json:"max_seq_length"`
	LowerCase  bool    `json:"do_lower_case"`
	Task       string  `json:"transformer_task"`
	Output     string  `json:"module_output_name"`
	Modalities map[string]struct {
		Method string `json:"method"`
		Output any    `json:"method_output_name"`
		Format string `json:"format"`
	} `json:"modality_config"`
}

// transformerOutputs has, for each transformer_task that is served, the model's
// output and the name under which the next module gets it.
var transformerOutputs = map[string][2]string{
	"feature-extraction":      {"last_hidden_state", "token_embeddings"},
	"sequence-classification": {"logits", "scores"},
	"text-generation":         {"logits", "causal_logits"},
}

func (m *sentenceModel) readTransformer(ctx context.Context, s *source.Model) error {
	for _, name := range transformerFiles {
		object, err := s.ReadOptionalObject(ctx, name)
		if err != nil {
			return err
		} else if len(object) == 0 {
			continue
		}
		config := transformerConfig{Task: "feature-extraction"}
		if err := cmp.Or(checkClosed(transformerKeys, object), decodeObject(object, &config)); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		m.lowerCase, m.hasScores = config.LowerCase, config.Task == "sequence-classification"
		m.givesLogits = config.Task == "text-generation"
		if message, usesTemplate := config.Modalities["message"]; usesTemplate {
			m.messages = &messageForm{format: message.Format}
		}
		m.limit = tokenLimit{int(min(config.MaxTokens, math.MaxInt32)), "max_seq_length in " + name}
		if err := cmp.Or(config.checkOutput(), m.readKwargs(name, object)); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		break
	}
	return nil
}

func (c transformerConfig) checkOutput() error {
	outputs, isServed := transformerOutputs[c.Task]
	text, usesTemplate := c.Modalities["message"]
	if !usesTemplate {
		text = c.Modalities["text"]
	}
	switch {
	case !isServed:
		return fmt.Errorf("transformer_task: %.60q is not supported, only feature-extraction, sequence-classification and text-generation", c.Task)
	case c.Modalities == nil:
		return nil
	case text.Method != "forward" || text.Output != outputs[0]:
		return fmt.Errorf("modality_config: only the %s of the method forward is supported for text", outputs[0])
	case c.Output != outputs[1]:
		return fmt.Errorf("module_output_name: %.60q is not supported, only %s", c.Output, outputs[1])
	default:
		return nil
	}
}

// readKwargs reads the arguments that the library hands on to transformers. Those
// that apply are all lengths, and a later one overrides an earlier.
func (m *sentenceModel) readKwargs(file string, object map[string]any) error {
	for _, place := range []struct {
		path  string
		table keys.Table
	}{
		{"model_kwargs", loadingKwargs}, {"model_args", loadingKwargs}, {"config_kwargs", loadingKwargs}, {"config_args", loadingKwargs},
		{"processor_kwargs", tokenizerKwargs}, {"tokenizer_args", tokenizerKwargs},
		{"processing_kwargs.text", textKwargs}, {"processing_kwargs.common", textKwargs},
	} {
		kwargs := object
		for key := range strings.SplitSeq(place.path, ".") {
			kwargs, _ = kwargs[key].(map[string]any)
		}
		if err := checkClosed(place.table, kwargs); err != nil {
			return fmt.Errorf("%s.%w", place.path, err)
		}
		for _, key := range place.table.Applied {
			if tokens, isSet := kwargs[key].(int64); isSet {
				m.limit = tokenLimit{int(tokens), place.path + "." + key + " in " + file}
			}
		}
	}
	processing, _ := object["processing_kwargs"].(map[string]any)
	if arguments, isSet := processing["chat_template"].(map[string]any); isSet && m.messages != nil {
		if err := m.messages.readArguments(arguments); err != nil {
			return fmt.Errorf("processing_kwargs.chat_template.%w", err)
		}
	}
	return nil
}
