package huggingface

import (
	"errors"
	"strings"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/setting"
	v2 "github.com/ortserve/ortserve/v2"
)

// settings are one model's choices, over the runtime's options.
type settings struct {
	Options
	generation      v2.Parameters
	strict          bool
	providerOptions map[string]string
	threads         int
	mergesAnswers   bool
	entailmentLabel string
	// file names a graph of the ONNX export to run.
	file string
	mlserverSettings
}

func (s *settings) readers() setting.Readers {
	return setting.Readers{
		"generation":          s.readDefaults,
		"defaults":            s.readDefaults,
		"strict_parameters":   setting.Bool(&s.strict),
		"max_context":         setting.Count(&s.MaxContext),
		"max_sequences":       setting.Count(&s.MaxSequences),
		"prefix_cache_tokens": setting.Count(&s.PrefixTokens),
		"provider_options":    setting.ProviderOptions(&s.providerOptions),
		"threads":             setting.Threads(&s.threads),
		"merge_answers":       setting.Bool(&s.mergesAnswers),
		"entailment_label":    setting.Text(&s.entailmentLabel),
		"file":                setting.Text(&s.file),

		"intra_op_threads": setting.Threads(&s.threads),
		"inter_op_threads": setting.Count(&s.interOpThreads),
		"optimum_model":    setting.Bool(&s.prefersExport),
		"framework":        s.readFramework,
		"model_kwargs":     setting.Object(&s.modelKwargs),
		// The repository has made Spec.Tokenizer of it.
		"pretrained_tokenizer": func(any) error { return nil },
	}
}

func readSettings(spec runtimes.Spec, options Options) (settings, error) {
	s := settings{Options: options, mergesAnswers: true}
	if strings.HasSuffix(spec.File, ".onnx") {
		s.file = spec.File
	}
	if err := s.readers().Read(spec.Extra); err != nil {
		return s, err
	}
	return s, s.checkKwargs()
}

func (s *settings) readDefaults(value any) error {
	if s.generation != nil {
		return errors.New("must not be set beside defaults, which is another name for it")
	}
	return setting.Object((*map[string]any)(&s.generation))(value)
}
