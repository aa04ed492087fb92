package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/ortserve/ortserve/models/server"
)

// kserveFlags name a model as KServe's runtimes do, and have it answer as its Hugging Face runtime does.
type kserveFlags struct {
	name, dir, id, revision string
	foreign                 foreignArguments
}

func (f *kserveFlags) register(flags *pflag.FlagSet, options *server.Options) {
	flags.StringVar(&f.name, "model-name", "", "NAME of the only source, as KServe passes it")
	flags.StringVar(&f.dir, "model-dir", "", "a SOURCE, as KServe passes it")
	flags.StringVar(&f.id, "model-id", "", "a SOURCE that replaces --model-dir")
	flags.StringVar(&f.revision, "model-revision", "", "branch, tag or commit of --model-id on the Hub")
	k := &options.HuggingFace.KServe
	flags.Var(choice{&k.Backend, []string{"auto", "huggingface", "vllm"}}, "backend",
		"answer as KServe's Hugging Face runtime does with this backend: auto, huggingface or vllm (default none, or auto with a flag below)")
	flags.BoolVar(&k.Predictions.Probabilities, "return-probabilities", false, "predict every label's or token's probability")
	flags.BoolVar(&k.Predictions.Logits, "return-raw-logits", false, "predict every label's or token's logit")
	flags.BoolVar(&k.Predictions.Offsets, "return-offsets-mapping", false, "add each labelled token's place in its text")
	flags.BoolVar(&k.KeepsCase, "disable-lower-case", false, "keep the case of an encoder's texts")
	flags.BoolVar(&k.NoSpecialTokens, "disable-special-tokens", false, "add no special tokens to an encoder's texts")
	f.foreign.register(flags)
}

// settle fills in what follows from the flags together.
func (f *kserveFlags) settle(options *server.Options) error {
	k := &options.HuggingFace.KServe
	form := &k.Predictions
	if form.Probabilities && form.Logits {
		return errors.New("--return-probabilities and --return-raw-logits exclude each other; give one of them")
	}
	if form.Probabilities || form.Logits || form.Offsets || k.KeepsCase || k.NoSpecialTokens {
		k.Backend = cmp.Or(k.Backend, "auto")
	}
	form.ByDefault = k.Backend == "auto" || k.Backend == "huggingface"
	options.PredictProbabilities = form.Probabilities || strings.EqualFold(getenv("PREDICT_PROBA"), "true")

	foreign := &f.foreign
	options.HuggingFace.DeviceShare = foreign.deviceShare
	if off := &options.HuggingFace.NoFastPaths; foreign.isEager {
		*off = append(*off, "cuda_graphs")
	}
	if k.Backend != "huggingface" {
		f.name = cmp.Or(foreign.servedName, f.name)
	} else if foreign.servedName != "" {
		foreign.ignore("served-model-name", "it is vLLM's, and the backend is huggingface")
	}
	return errors.Join(f.pinRevision(), foreign.refusal())
}

// pinRevision leaves a folder alone, as KServe does.
func (f *kserveFlags) pinRevision() error {
	tokenizer := f.foreign.tokenizerRevision
	switch {
	case f.id == "" || isFolder(f.id):
		for name, revision := range map[string]string{"model-revision": f.revision, "tokenizer-revision": tokenizer} {
			if revision != "" {
				f.foreign.ignore(name, "it is for a --model-id on the Hub")
			}
		}
	case tokenizer != "" && tokenizer != cmp.Or(f.revision, "main"):
		return errors.New("--tokenizer-revision differs from --model-revision, which is not supported; " +
			"give both the same, or set pretrained_tokenizer to ID@REVISION in model-settings.json")
	case f.revision != "" && strings.Contains(f.id, "@"):
		return errors.New("both --model-id and --model-revision name a revision; give one of them")
	case f.revision != "":
		f.id += "@" + f.revision
	}
	return nil
}

func isFolder(source string) bool {
	_, err := os.Stat(source)
	return err == nil || strings.HasPrefix(source, "/")
}

// source is empty unless a flag gives one.
func (f *kserveFlags) source() string { return cmp.Or(f.id, f.dir) }

func (f *kserveFlags) sources(args []string) ([]string, error) {
	if f.source() != "" {
		args = append(slices.Clone(args), f.source())
	}
	sources, err := sourcesOrDefault(args)
	isOnTheHub := func(source string) bool { return !isFolder(source) && !isFolder(source[strings.Index(source, "=")+1:]) }
	switch {
	case f.id == "" && cmp.Or(f.revision, f.foreign.tokenizerRevision) != "" && slices.ContainsFunc(sources, isOnTheHub):
		return nil, errors.New("--model-revision and --tokenizer-revision go with --model-id; write any other source as ID@REVISION")
	case err != nil || f.name == "":
		return sources, err
	case len(sources) > 1:
		return nil, fmt.Errorf("--model-name fits one source, but there are %d (%.200q); write NAME=SOURCE for each", len(sources), sources)
	}
	return []string{f.name + "=" + sources[0]}, nil
}
