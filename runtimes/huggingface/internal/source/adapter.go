package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/build/lora"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	v2 "github.com/ortserve/ortserve/v2"
)

// adapterWeightsFiles are in PEFT's order of preference.
var adapterWeightsFiles = []string{"adapter_model.safetensors", "adapter_model.bin"}

// ownSettings say how calls are read. An adapter has its own of those, and takes any other from its base.
var ownSettings = []string{"generation", "defaults", "strict_parameters", "pretrained_tokenizer", runtimes.HandlerSetting}

// Adapter is a PEFT adapter's options. Its weights are the last of the model's shards.
type Adapter struct {
	*lora.Config
	ConfigText string
	// Differs names a setting in which it departs from its base, if there is one.
	Differs     string
	weightsFile string
}

// openAdapter also returns the spec of the whole model that the adapter and its base make.
func openAdapter(ctx context.Context, spec runtimes.Spec) (_ *Adapter, _ runtimes.Spec, err error) {
	own, base := &Model{Files: spec.Files}, spec.Base.Spec
	if own.Names, err = spec.Files.List(ctx); err != nil {
		return nil, spec, err
	}
	text, err := own.Read(ctx, runtimes.AdapterConfig)
	if err != nil {
		return nil, spec, err
	}
	a := &Adapter{ConfigText: string(text)}
	if a.Config, err = lora.ReadConfig(text); err != nil {
		return nil, spec, fmt.Errorf("%s: %w", runtimes.AdapterConfig, err)
	}
	found := slices.IndexFunc(adapterWeightsFiles, func(name string) bool { return slices.Contains(own.Names, name) })
	if found < 0 {
		return nil, spec, fmt.Errorf("%s has no weights: it needs %s; copy or download it", spec.Files, adapterWeightsFiles[0])
	}
	a.weightsFile = adapterWeightsFiles[found]

	files, err := overlay(ctx, spec.Files, own.Names, base.Files)
	if err != nil {
		return nil, spec, err
	}
	if spec.Files = files; !files.hasVocabulary {
		if i := slices.IndexFunc(own.Names, isTokenizerFile); i >= 0 && spec.Tokenizer == nil && base.Tokenizer != nil {
			return nil, spec, fmt.Errorf("the base's pretrained_tokenizer would replace the adapter's %s; put the whole tokenizer beside that file", own.Names[i])
		}
		spec.Tokenizer = cmp.Or(spec.Tokenizer, base.Tokenizer)
	}
	spec.Extra, a.Differs = inherit(spec.Extra, base.Extra)
	if spec.DType != base.DType {
		a.Differs = "dtype"
	} else if spec.Device != base.Device {
		a.Differs = "device"
	}
	return a, spec, nil
}

func inherit(own, base v2.Parameters) (all v2.Parameters, differs string) {
	all = v2.Parameters{}
	maps.Copy(all, base)
	maps.DeleteFunc(all, func(key string, _ any) bool { return slices.Contains(ownSettings, key) })
	for _, key := range slices.Sorted(maps.Keys(own)) {
		if slices.Contains(SettingNames(), key) && !slices.Contains(ownSettings, key) && !reflect.DeepEqual(own[key], base[key]) {
			differs = key
		}
		all[key] = own[key]
	}
	return all, differs
}

var headSuffix = regexp.MustCompile(`(For[A-Z]\w*|LMHeadModel|Model)$`)

// takeAdaptersClass gives the base the head that the adapter was trained with, as AutoPeftModel
// does. A model of sentence-transformers has its modules to say what it is.
func (s *Model) takeAdaptersClass() {
	if s.Adapter == nil || s.Adapter.ClassSuffix == "" || !s.Adapter.SavesModules() && slices.Contains(s.Names, ModulesFile) {
		return
	}
	var class string
	if classes, _ := s.Config["architectures"].([]any); len(classes) > 0 {
		class, _ = classes[0].(string)
	}
	class = headSuffix.ReplaceAllString(class, "") + s.Adapter.ClassSuffix
	s.Config["architectures"], s.ConfigText = []any{class}, s.ConfigText+"\n"+class
}

// AdapterBytes is the size of the adapter's weights on disk.
func (s *Model) AdapterBytes() int64 { return s.Shards[len(s.Shards)-1].Size }

// OpenAdapter fetches the adapter's weights and no others. The caller closes the file.
func (s *Model) OpenAdapter(ctx context.Context) (*lora.Adapter, *weights.Checkpoint, error) {
	local, err := s.Files.Fetch(ctx, s.Adapter.weightsFile)
	if err != nil {
		return nil, nil, err
	}
	return s.Adapter.open(weights.File{Name: s.Adapter.weightsFile, Path: local})
}

func (a *Adapter) open(file weights.File) (*lora.Adapter, *weights.Checkpoint, error) {
	opened, err := weights.Open([]weights.File{file})
	if err != nil {
		return nil, nil, err
	}
	adapter, err := a.Read(opened)
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("%s: %w", file.Name, err), opened.Close())
	}
	return adapter, opened, nil
}

// OpenCheckpoint takes what [Model.FetchShards] gave. It dequantizes the weights, and merges any adapter in.
func (s *Model) OpenCheckpoint(files []weights.File) (_ *weights.Checkpoint, closeFiles func() error, _ error) {
	if s.Adapter == nil {
		checkpoint, err := s.openWeights(files)
		return checkpoint, checkpoint.Close, err
	}
	adapter, file, err := s.Adapter.open(files[len(files)-1])
	if err != nil {
		return nil, nil, err
	}
	checkpoint, err := s.openWeights(files[:len(files)-1])
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	closeFiles = func() error { return errors.Join(checkpoint.Close(), file.Close()) }
	if err := adapter.MergeInto(checkpoint, s.Config["model_type"] == "gpt2"); err != nil {
		return nil, nil, errors.Join(err, closeFiles())
	}
	return checkpoint, closeFiles, nil
}
