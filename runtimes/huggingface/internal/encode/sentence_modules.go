package encode

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs/params"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/encode/tasks"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

// sentenceModel is what sentence-transformers puts around a transformer.
type sentenceModel struct {
	sentenceConfig
	writer keys.Writer
	// limit is zero unless the files set one.
	limit     tokenLimit
	lowerCase bool
	// messages is nil if texts go to the tokenizer as they are.
	messages *messageForm
	// givesLogits says that the transformer is a language model, and answers are the tokens that make its score.
	givesLogits bool
	answers     []int32
	// pooling is nil for a cross-encoder whose transformer has a head of its own.
	pooling []tasks.Pooling
	// poolsPrompt counts the prompt's tokens in the pooling.
	poolsPrompt bool
	layers      []sentenceLayer
	// normalizes stands for a last module of Normalize, which a request may skip.
	normalizes bool
	// hasScores says that the last module gives a cross-encoder's scores.
	hasScores bool
}

// readSentenceModel reads the folder as one of the library's classes would. One
// that the class did not save gets its default modules.
func readSentenceModel(ctx context.Context, s *source.Model, class, savedClass string) (*sentenceModel, error) {
	m := &sentenceModel{poolsPrompt: true}
	m.Similarity = "cosine"
	if class == embedderClass {
		m.Prompts = map[string]string{"query": "", "document": ""}
	}
	switch savedClass {
	case class:
	case "", embedderClass, crossEncoderClass:
		return m, m.takeDefaults(ctx, s, class)
	default:
		return nil, fmt.Errorf("%s: model_type %.60q is not supported, only %s and %s", sentenceConfigFile, savedClass, embedderClass, crossEncoderClass)
	}

	object, err := s.ReadOptionalObject(ctx, sentenceConfigFile)
	if err != nil {
		return nil, err
	}
	if err := m.readConfig(object); err != nil {
		return nil, fmt.Errorf("%s: %w", sentenceConfigFile, err)
	}
	if err := m.readModules(ctx, s); err != nil {
		return nil, err
	}
	switch {
	case class == crossEncoderClass && !m.hasScores:
		return nil, fmt.Errorf("%s: none of this %s's modules gives scores", source.ModulesFile, class)
	case class == embedderClass && (m.hasScores || m.pooling == nil):
		return nil, fmt.Errorf("%s: this %s's modules do not end in one vector for each text; it needs a Pooling", source.ModulesFile, class)
	}
	if last := len(m.layers) - 1; last >= 0 && m.layers[last].kind == "Normalize" {
		m.layers, m.normalizes = m.layers[:last], true
	}
	return m, nil
}

func (m *sentenceModel) takeDefaults(ctx context.Context, s *source.Model, class string) error {
	switch m.messages = (&messageForm{isDefault: true}); {
	case class == embedderClass && isLanguageModel(s) && s.Config["is_causal"] != false:
		m.pooling = []tasks.Pooling{tasks.PoolLast}
	case class == embedderClass:
		m.pooling = []tasks.Pooling{tasks.PoolMean}
	case isLanguageModel(s):
		return m.scoreByYesAndNo(ctx, s)
	}
	return nil
}

func (m *sentenceModel) readModules(ctx context.Context, s *source.Model) error {
	data, err := s.Read(ctx, source.ModulesFile)
	if err != nil {
		return err
	}
	var entries []map[string]any
	if err := json.Unmarshal(data, &entries); err != nil {
		return fmt.Errorf("%s: %w", source.ModulesFile, err)
	}
	for i, entry := range entries {
		if err := moduleEntryKeys.Check(entry, m.writer); err != nil {
			return fmt.Errorf("%s: module %d: %w", source.ModulesFile, i, err)
		}
		class, _ := entry["type"].(string)
		folder, _ := entry["path"].(string)
		// The library has moved its classes between packages, but kept their names.
		switch kind := unqualified(class); {
		case !strings.HasPrefix(class, "sentence_transformers."):
			err = fmt.Errorf("%s: module %q is the model's own Python code, which ortserve does not run", source.ModulesFile, class)
		case i == 0 && kind == "Transformer" && path.Clean(folder) == ".":
			err = m.readTransformer(ctx, s)
		case m.givesLogits && i == 1 && kind == "LogitScore",
			!m.givesLogits && !m.hasScores && (i == 1 && kind == "Pooling" || i > 1 && slices.Contains(layerKinds, kind)):
			err = m.readModule(ctx, s, kind, folder)
		default:
			err = fmt.Errorf("%s: module %d, %s in %q, is not supported; we build a Transformer in the model's own folder, "+
				"and then a LogitScore, or a Pooling and any of %s", source.ModulesFile, i, kind, folder, strings.Join(layerKinds, ", "))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// layerKinds may follow the pooling, in any order.
var layerKinds = []string{"Dense", "LayerNorm", "Dropout", "Normalize"}

func (m *sentenceModel) readModule(ctx context.Context, s *source.Model, kind, folder string) error {
	name := path.Join(folder, source.ConfigFile)
	object, err := s.ReadOptionalObject(ctx, name)
	switch {
	case err != nil:
		return err
	case kind == "Normalize":
		m.layers = append(m.layers, sentenceLayer{kind: kind, apply: tasks.Normalize})
		err = normalizeKeys.Check(object, m.writer)
	case kind == "Dropout":
		err = checkClosed(dropoutKeys, object)
	case object == nil:
		return fmt.Errorf("%s has no %s, which %s needs for its %s; copy the folder %s too", s.Files, name, source.ModulesFile, kind, folder)
	case kind == "Pooling":
		err = m.readPooling(object)
	case kind == "LogitScore":
		err = m.readLogitScore(object)
	case kind == "Dense":
		err = m.readDense(ctx, s, folder, object)
	default:
		err = m.readLayerNorm(ctx, s, folder, object)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// poolingFlags are the older way to name modes, in the order in which their vectors are joined.
var poolingFlags = []poolingFlag{
	{"pooling_mode_cls_token", tasks.PoolFirst},
	{"pooling_mode_max_tokens", tasks.PoolMax},
	{"pooling_mode_mean_tokens", tasks.PoolMean},
	{"pooling_mode_mean_sqrt_len_tokens", tasks.PoolRootMean},
	{"pooling_mode_weightedmean_tokens", tasks.PoolWeighted},
	{"pooling_mode_lasttoken", tasks.PoolLast},
}

type poolingFlag struct {
	key  string
	mode tasks.Pooling
}

func (m *sentenceModel) readPooling(object map[string]any) error {
	if err := checkClosed(poolingKeys, object); err != nil {
		return err
	}
	for _, key := range poolingKeys.Applied {
		if _, isBool := object[key].(bool); !isBool && object[key] != nil && key != "pooling_mode" {
			return fmt.Errorf("%s: must be true or false, not %.60v", key, object[key])
		}
	}
	m.poolsPrompt = object["include_prompt"] != false
	if object["pooling_mode"] == nil {
		for _, flag := range poolingFlags {
			if object[flag.key] == true {
				m.pooling = append(m.pooling, flag.mode)
			}
		}
		if m.pooling == nil {
			m.pooling = []tasks.Pooling{tasks.PoolMean}
		}
		return nil
	}
	for _, name := range params.AsList(object["pooling_mode"]) {
		mode := tasks.Pooling(strings.ToLower(fmt.Sprint(name)))
		if !slices.ContainsFunc(poolingFlags, func(flag poolingFlag) bool { return flag.mode == mode }) {
			return fmt.Errorf("pooling_mode: %.60q is not cls, max, mean, mean_sqrt_len_tokens, weightedmean or lasttoken", mode)
		}
		m.pooling = append(m.pooling, mode)
	}
	if m.pooling == nil {
		return errors.New("pooling_mode: the list is empty")
	}
	return nil
}

func (m *sentenceModel) poolsOnly(mode tasks.Pooling) bool {
	return slices.Equal(m.pooling, []tasks.Pooling{mode})
}

// outputWidth takes the width of the transformer's rows, and checks that each layer fits the one before.
func (m *sentenceModel) outputWidth(first int) (int, error) {
	width := first * max(len(m.pooling), 1)
	for _, layer := range m.layers {
		if layer.in != 0 && layer.in != width {
			return 0, fmt.Errorf("%s: a %s module takes %d values, but is given %d", source.ModulesFile, layer.kind, layer.in, width)
		}
		width = cmp.Or(layer.out, width)
	}
	return width, nil
}
