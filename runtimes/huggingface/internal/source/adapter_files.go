package source

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/runtimes"
)

// overBase is an adapter's files, and those of its base that it has no replacement for.
type overBase struct {
	runtimes.Files
	base runtimes.Files
	// own are the adapter's among the names.
	names, own []string
	// hasVocabulary says that all of the tokenizer is the adapter's.
	hasVocabulary bool
}

func overlay(ctx context.Context, adapter runtimes.Files, own []string, base runtimes.Files) (*overBase, error) {
	inherited, err := base.List(ctx)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the base model: %w", err)
	case slices.Contains(inherited, runtimes.AdapterConfig):
		return nil, fmt.Errorf("the base model, %s, has an adapter itself; merge that one with PEFT's merge_and_unload()", base)
	case !slices.Contains(inherited, ConfigFile):
		return nil, fmt.Errorf("the base model, %s, has no %s; check base_model_name_or_path", base, ConfigFile)
	}
	f := &overBase{Files: adapter, base: base, own: own, hasVocabulary: slices.ContainsFunc(own, func(name string) bool {
		return isTokenizerFile(name) && (name == "tokenizer.json" || strings.HasPrefix(name, "vocab.") || path.Ext(name) == ".model")
	})}
	hasModules := slices.Contains(own, ModulesFile)
	f.names = slices.Concat(own, slices.DeleteFunc(slices.Clone(inherited), func(name string) bool {
		return slices.Contains(own, name) || f.hasVocabulary && isTokenizerFile(name) || hasModules && strings.Contains(name, "sentence_")
	}))
	// An export would run without the adapter.
	f.names = slices.DeleteFunc(f.names, func(name string) bool { return strings.HasSuffix(name, ".onnx") })
	slices.Sort(f.names)
	return f, nil
}

func (f *overBase) List(context.Context) ([]string, error) { return slices.Clone(f.names), nil }

func (f *overBase) Stat(ctx context.Context, name string) (runtimes.FileInfo, error) {
	return f.holder(name).Stat(ctx, name)
}

func (f *overBase) Fetch(ctx context.Context, name string) (string, error) {
	return f.holder(name).Fetch(ctx, name)
}

func (f *overBase) holder(name string) runtimes.Files {
	if slices.Contains(f.own, name) {
		return f.Files
	}
	return f.base
}

func (f *overBase) CheckListed(name string) error {
	if slices.Contains(f.own, name) {
		return nil
	}
	return cmp.Or(CheckListed(f.Files, name), CheckListed(f.base, name))
}

func (f *overBase) Commit() string { return runtimes.CommitOf(f.Files) }
