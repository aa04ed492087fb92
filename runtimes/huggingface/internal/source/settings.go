package source

import (
	"errors"
	"fmt"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/fastpath"
	"github.com/ortserve/ortserve/runtimes/setting"
	v2 "github.com/ortserve/ortserve/v2"
)

// Options apply to every model, unless its settings say otherwise.
type Options struct {
	// MaxContext bounds a prompt and its new tokens together (--max-context),
	// and MaxSequences how many run at once (--max-sequences). Zero takes what
	// the model and the memory budget allow.
	MaxContext   int
	MaxSequences int
	// PrefixTokens is how much of earlier prompts each model keeps for reuse
	// (--prefix-cache-tokens).
	PrefixTokens int
	// NoSpeculation stops models from guessing tokens ahead (--speculate off).
	NoSpeculation bool
	// NoFastPaths are those that models on CUDA do without (--no-fast-paths).
	NoFastPaths fastpath.List
	// MaxTextBytes bounds one text, even one to be truncated (--max-text-bytes).
	// Zero is 2 MiB.
	MaxTextBytes int64
	// AutoTruncate has encoders cut a long text unless told not to (--auto-truncate).
	AutoTruncate bool
	Limits       codecs.Limits
	// DeviceShare, unless 0, is the part of a GPU's memory that counts as free at most.
	DeviceShare float64
	KServe      KServe
}

// Settings are one model's choices, over the runtime's options.
type Settings struct {
	Options
	Generation      v2.Parameters
	Strict          bool
	ProviderOptions map[string]string
	Threads         int
	MergesAnswers   bool
	EntailmentLabel string
	// File names a graph of the ONNX export to run.
	File string
	mlserverSettings
}

// SettingNames are the keys of parameters.extra that are read.
func SettingNames() []string { return new(Settings).readers().Names() }

func (s *Settings) readers() setting.Readers {
	return setting.Readers{
		"generation":          s.readDefaults,
		"defaults":            s.readDefaults,
		"strict_parameters":   setting.Bool(&s.Strict),
		"max_context":         setting.Count(&s.MaxContext),
		"max_sequences":       setting.Count(&s.MaxSequences),
		"prefix_cache_tokens": setting.Count(&s.PrefixTokens),
		"speculate":           s.readSpeculate,
		"no_fast_paths":       s.readNoFastPaths,
		"provider_options":    setting.ProviderOptions(&s.ProviderOptions),
		"threads":             setting.Threads(&s.Threads),
		"merge_answers":       setting.Bool(&s.MergesAnswers),
		"entailment_label":    setting.Text(&s.EntailmentLabel),
		"file":                setting.Text(&s.File),

		"intra_op_threads": setting.Threads(&s.Threads),
		"inter_op_threads": setting.Count(&s.interOpThreads),
		"optimum_model":    setting.Bool(&s.prefersExport),
		"framework":        s.readFramework,
		"model_kwargs":     setting.Object(&s.modelKwargs),
		// The repository has made Spec.Tokenizer of it.
		"pretrained_tokenizer": func(any) error { return nil },
	}
}

func readSettings(spec runtimes.Spec, options Options) (Settings, error) {
	s := Settings{Options: options, MergesAnswers: true}
	if strings.HasSuffix(spec.File, ".onnx") {
		s.File = spec.File
	}
	if err := s.readers().Read(spec.Extra); err != nil {
		return s, err
	}
	return s, s.checkKwargs()
}

func (s *Settings) readDefaults(value any) error {
	if s.Generation != nil {
		return errors.New("must not be set beside defaults, which is another name for it")
	}
	return setting.Object((*map[string]any)(&s.Generation))(value)
}

// readNoFastPaths takes a JSON list, or the flag's spelling.
func (s *Settings) readNoFastPaths(value any) error {
	items, isList := setting.ParsedIfText(value).([]any)
	if !isList {
		items = []any{value}
	}
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = fmt.Sprint(item)
	}
	return s.NoFastPaths.Set(strings.Join(names, ","))
}

func (s *Settings) readSpeculate(value any) error {
	text, _ := setting.Scalar(value)
	isOff, known := map[string]bool{"on": false, "true": false, "off": true, "false": true}[strings.ToLower(text)]
	if !known {
		return errors.New("must be on or off")
	}
	s.NoSpeculation = isOff
	return nil
}
