package huggingface

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/runtimes/internal/encoder"
	"github.com/ortserve/ortserve/runtimes/internal/tasks"
	"github.com/ortserve/ortserve/runtimes/internal/weights"
)

// The files of sentence-transformers.
const (
	modulesFile           = "modules.json"
	transformerModuleFile = "sentence_bert_config.json"
	sentenceConfigFile    = "config_sentence_transformers.json"
)

// sentenceModules say how a model makes one vector of a text. Without their
// files that is the mean of its hidden states, as in sentence-transformers.
type sentenceModules struct {
	// maxTokens is 0 unless the files set it.
	maxTokens     int
	lowerCase     bool
	prompts       map[string]string
	defaultPrompt string
	pooling       []tasks.Pooling
	// poolsPrompt counts the prompt's tokens in the pooling.
	poolsPrompt bool
	dense       []tasks.Dense
	normalize   bool
}

func (m *sentenceModules) isPlainMean() bool {
	return slices.Equal(m.pooling, []tasks.Pooling{tasks.PoolMean})
}

// outputWidth checks that each layer fits the one before.
func (m *sentenceModules) outputWidth(hidden int) (int, error) {
	width := hidden * len(m.pooling)
	for _, layer := range m.dense {
		if in := len(layer.Weight) / len(layer.Bias); in != width {
			return 0, fmt.Errorf("%s: a Dense module takes %d values, but is given %d", modulesFile, in, width)
		}
		width = len(layer.Bias)
	}
	return width, nil
}

func (s *source) readJSON(ctx context.Context, name string, into any) error {
	data, err := s.read(ctx, name)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func readSentenceModules(ctx context.Context, s *source) (*sentenceModules, error) {
	var transformer struct {
		MaxTokens int  `json:"max_seq_length"`
		LowerCase bool `json:"do_lower_case"`
	}
	var config struct {
		Prompts       map[string]string
		DefaultPrompt string `json:"default_prompt_name"`
	}
	var modules []struct{ Path, Type string }
	for _, file := range []struct {
		name string
		into any
	}{{transformerModuleFile, &transformer}, {sentenceConfigFile, &config}, {modulesFile, &modules}} {
		if !slices.Contains(s.names, file.name) {
			continue
		}
		if err := s.readJSON(ctx, file.name, file.into); err != nil {
			return nil, err
		}
	}
	m := &sentenceModules{
		maxTokens: max(transformer.MaxTokens, 0), lowerCase: transformer.LowerCase, prompts: config.Prompts,
		defaultPrompt: config.DefaultPrompt, pooling: []tasks.Pooling{tasks.PoolMean}, poolsPrompt: true,
	}
	if _, found := m.prompts[m.defaultPrompt]; m.defaultPrompt != "" && !found {
		return nil, fmt.Errorf("%s: default_prompt_name %q is not among its prompts", sentenceConfigFile, m.defaultPrompt)
	}
	for i, module := range modules {
		var err error
		switch kind := unqualified(module.Type); {
		case !strings.HasPrefix(module.Type, "sentence_transformers."):
			err = fmt.Errorf("%s: module %q is the model's own Python code, which ortserve does not run", modulesFile, module.Type)
		case i == 0 && kind == "Transformer" && path.Clean(module.Path) == ".":
		case i == 1 && kind == "Pooling":
			err = m.readPooling(ctx, s, path.Join(module.Path, configFile))
		case i > 1 && kind == "Dense" && !m.normalize:
			err = m.readDense(ctx, s, module.Path)
		case i > 1 && kind == "Normalize":
			m.normalize = true
		default:
			err = fmt.Errorf("%s: module %d, %s in %q, is not supported; we build a Transformer in the model's own folder, "+
				"Pooling, any number of Dense and then Normalize", modulesFile, i, kind, module.Path)
		}
		if err != nil {
			return nil, err
		}
	}
	return m, nil
}

// poolingFlags are in the order in which the modes' vectors are joined.
var poolingFlags = []struct {
	key  string
	mode tasks.Pooling
}{
	{"pooling_mode_cls_token", tasks.PoolFirst},
	{"pooling_mode_max_tokens", tasks.PoolMax},
	{"pooling_mode_mean_tokens", tasks.PoolMean},
	{"pooling_mode_mean_sqrt_len_tokens", tasks.PoolRootMean},
	{"pooling_mode_weightedmean_tokens", tasks.PoolWeighted},
	{"pooling_mode_lasttoken", tasks.PoolLast},
}

func (m *sentenceModules) readPooling(ctx context.Context, s *source, name string) error {
	config := map[string]any{"pooling_mode_mean_tokens": true}
	if err := s.readJSON(ctx, name, &config); err != nil {
		return err
	}
	m.pooling, m.poolsPrompt = nil, config["include_prompt"] != false
	named := config["pooling_mode"]
	for _, flag := range poolingFlags {
		if named == nil && config[flag.key] == true || strings.EqualFold(fmt.Sprint(named), string(flag.mode)) {
			m.pooling = append(m.pooling, flag.mode)
		}
	}
	if m.pooling == nil {
		return fmt.Errorf("%s sets no pooling mode that is supported: cls, max, mean, mean_sqrt_len_tokens, weightedmean or lasttoken", name)
	}
	return nil
}

func (m *sentenceModules) readDense(ctx context.Context, s *source, folder string) error {
	config := struct {
		In         int    `json:"in_features"`
		Out        int    `json:"out_features"`
		Bias       bool   `json:"bias"`
		Activation string `json:"activation_function"`
	}{Bias: true, Activation: "Tanh"}
	if err := s.readJSON(ctx, path.Join(folder, configFile), &config); err != nil {
		return err
	}
	activation := unqualified(config.Activation)
	if activation != "Tanh" && activation != "Identity" {
		return fmt.Errorf("%s: activation_function %q is not supported, only Tanh and Identity", path.Join(folder, configFile), config.Activation)
	}
	shapes := map[string][]int{"linear.weight": {config.Out, config.In}}
	if config.Bias {
		shapes["linear.bias"] = []int{config.Out}
	}
	values, err := s.readWeights(ctx, folder, shapes)
	if err != nil {
		return err
	}
	layer := tasks.Dense{Weight: values["linear.weight"], Bias: make([]float32, config.Out), Tanh: activation == "Tanh"}
	copy(layer.Bias, values["linear.bias"])
	m.dense = append(m.dense, layer)
	return nil
}

// readWeights reads a module's small checkpoint, which holds exactly these tensors.
func (s *source) readWeights(ctx context.Context, folder string, shapes map[string][]int) (map[string][]float32, error) {
	names := []string{path.Join(folder, weightsFile), path.Join(folder, torchFile)}
	found := slices.IndexFunc(names, func(name string) bool { return slices.Contains(s.names, name) })
	if found < 0 {
		return nil, fmt.Errorf("%s has no %s; copy or download it: %w", s.files, names[0], fs.ErrNotExist)
	}
	name := names[found]
	local, err := s.files.Fetch(ctx, name)
	if err != nil {
		return nil, err
	}
	s.used = append(s.used, name)
	checkpoint, err := weights.Open([]weights.File{{Name: name, Path: local}})
	if err != nil {
		return nil, err
	}
	defer checkpoint.Close()
	if want := slices.Sorted(maps.Keys(shapes)); !slices.Equal(checkpoint.Names(), want) {
		return nil, fmt.Errorf("%s has the weights %q, but its %s implies %q", name, checkpoint.Names(), configFile, want)
	}
	values := map[string][]float32{}
	for key, shape := range shapes {
		tensor, _ := checkpoint.Tensor(key)
		if !slices.Equal(tensor.Shape(), shape) || weights.Len(tensor) == 0 {
			return nil, fmt.Errorf("%s: weight %q has shape %v, but its %s implies %v", name, key, tensor.Shape(), configFile, shape)
		}
		values[key] = make([]float32, weights.Len(tensor))
		if err := tensor.Read(0, values[key]); err != nil {
			return nil, err
		}
		if slices.ContainsFunc(values[key], encoder.IsNotFinite) {
			return nil, fmt.Errorf("%s: weight %q holds NaN or infinity", name, key)
		}
	}
	return values, nil
}
