// Package lora reads PEFT's LoRA adapters, and merges them into checkpoints.
package lora

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/keys"
	"github.com/ortserve/ortserve/v2/jsontree"
)

// WayForward ends the refusal of an adapter that PEFT can apply and we cannot.
const WayForward = "merge the adapter with PEFT's merge_and_unload(), and serve the saved model"

// task is what one of PEFT's task types does to a model.
type task struct {
	// classSuffix ends the name of the class that the base is loaded as, unless it is empty.
	classSuffix string
	// heads are the modules that are saved whole.
	heads []string
}

var tasks = map[string]task{
	"": {}, "CAUSAL_LM": {}, "SEQ_2_SEQ_LM": {},
	"FEATURE_EXTRACTION": {classSuffix: "Model"},
	"SEQ_CLS":            {"ForSequenceClassification", []string{"classifier", "score"}},
	"TOKEN_CLS":          {"ForTokenClassification", []string{"classifier", "score"}},
	"QUESTION_ANS":       {"ForQuestionAnswering", []string{"qa_outputs"}},
}

// Config is a checked adapter_config.json.
type Config struct {
	// ClassSuffix ends the name of the class that the adapter was trained on, if its task tells.
	ClassSuffix string

	rank, alpha   byModule
	isStabilized  bool
	targets       targets
	modulesToSave []string
}

// ReadConfig refuses, by name, any option that would make our arithmetic differ from PEFT's.
func ReadConfig(data []byte) (*Config, error) {
	parsed, err := jsontree.Parser{MaxValues: 1 << 16}.Plain(data, "rank_pattern", "alpha_pattern")
	if err != nil {
		return nil, err
	}
	values, isObject := parsed.(map[string]any)
	if !isObject {
		return nil, errors.New("the top level is not a JSON object")
	}
	if values["peft_type"] != "LORA" {
		return nil, fmt.Errorf("peft_type: %.60v is not supported, only LORA; %s", values["peft_type"], WayForward)
	}
	if err := configKeys.Check(values, keys.PEFT.At(values["peft_version"])); err != nil {
		return nil, fmt.Errorf("%w; or else %s", err, WayForward)
	}
	o := &options{values: values}
	task, isKnown := tasks[option(o, "task_type", "")]
	if !isKnown {
		o.refuse("task_type", "is not one of PEFT's")
	}
	c := &Config{
		ClassSuffix: task.classSuffix, rank: o.byModule("r", "rank_pattern"), alpha: o.byModule("lora_alpha", "alpha_pattern"),
		isStabilized: option(o, "use_rslora", false), targets: o.targets(), modulesToSave: slices.Concat(o.texts("modules_to_save"), task.heads),
	}
	return c, o.err
}

// SavesModules reports whether the adapter may replace some of its base's weights.
func (c *Config) SavesModules() bool { return len(c.modulesToSave) > 0 }

// scale multiplies a module's update, which must have the rank that the options give it.
func (c *Config) scale(module string, rank int) (float32, error) {
	declared, rankErr := c.rank.of(module)
	alpha, alphaErr := c.alpha.of(module)
	switch err := errors.Join(rankErr, alphaErr); {
	case err != nil:
		return 0, err
	case declared != float64(rank):
		return 0, fmt.Errorf("its weights have rank %d, but r and rank_pattern give it %v", rank, declared)
	case c.isStabilized:
		return float32(alpha / math.Sqrt(declared)), nil
	default:
		return float32(alpha / declared), nil
	}
}

// byModule is a number that patterns may replace. The first that matches counts.
type byModule struct {
	usual    float64
	patterns []*pattern
	values   []float64
}

func (b byModule) of(module string) (float64, error) {
	for i, p := range b.patterns {
		if matches, err := p.matches(module); matches || err != nil {
			return b.values[i], err
		}
	}
	return b.usual, nil
}

// options reads a file's values. Its first error sticks.
type options struct {
	values map[string]any
	err    error
}

func (o *options) refuse(key, why string) {
	if o.err == nil {
		o.err = fmt.Errorf("%s: %.80v %s", key, fmt.Sprint(o.values[key]), why)
	}
}

func option[T any](o *options, key string, fallback T) T {
	value, fits := o.values[key].(T)
	if fits {
		return value
	}
	if o.values[key] != nil {
		o.refuse(key, "has the wrong type")
	}
	return fallback
}

// items takes one value for a list of it.
func (o *options) items(key string) []any {
	if list, isList := o.values[key].([]any); isList || o.values[key] == nil {
		return list
	}
	return []any{o.values[key]}
}

func (o *options) texts(key string) (texts []string) {
	for _, item := range o.items(key) {
		text, isText := item.(string)
		if texts = append(texts, text); !isText {
			o.refuse(key, "is not a list of names")
		}
	}
	return texts
}

func (o *options) number(key string, value any) float64 {
	var number float64
	if text, err := json.Marshal(value); err != nil || value == nil || json.Unmarshal(text, &number) != nil {
		o.refuse(key, "must hold only numbers")
	}
	return number
}

func (o *options) byModule(key, patternKey string) byModule {
	b := byModule{usual: 8}
	if value, isSet := o.values[key]; isSet {
		b.usual = o.number(key, value)
	}
	for _, member := range option[jsontree.Object](o, patternKey, nil) {
		b.patterns = append(b.patterns, o.pattern(patternKey, `(.*\.)?(`+member.Key+`)$`))
		b.values = append(b.values, o.number(patternKey, member.Value))
	}
	return b
}
