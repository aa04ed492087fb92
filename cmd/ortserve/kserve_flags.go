package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/pflag"
)

// kserveFlags name a model as KServe's runtimes do.
type kserveFlags struct{ name, dir, id string }

func (f *kserveFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.name, "model-name", "", "NAME of the only source, as KServe passes it")
	flags.StringVar(&f.dir, "model-dir", "", "a SOURCE, as KServe passes it")
	flags.StringVar(&f.id, "model-id", "", "a SOURCE that replaces --model-dir")
}

// source is empty unless a flag gives one.
func (f *kserveFlags) source() string { return cmp.Or(f.id, f.dir) }

func (f *kserveFlags) sources(args []string) ([]string, error) {
	if f.source() != "" {
		args = append(slices.Clone(args), f.source())
	}
	sources, err := sourcesOrDefault(args)
	switch {
	case err != nil || f.name == "":
		return sources, err
	case len(sources) > 1:
		return nil, fmt.Errorf("--model-name fits one source, but there are %d; write NAME=SOURCE for each", len(sources))
	}
	return []string{f.name + "=" + sources[0]}, nil
}
