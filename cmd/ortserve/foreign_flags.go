package main

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

// foreignArguments are those of KServe's server and of vLLM that are not ours too.
// They are hidden flags, which have no variables.
type foreignArguments struct {
	servedName, tokenizerRevision string
	deviceShare                   float64
	isEager                       bool
	// ignored has the reason for each that had no effect, and refused the way forward.
	ignored, refused map[string]string
}

func (a *foreignArguments) register(flags *pflag.FlagSet) {
	a.ignored, a.refused = map[string]string{}, map[string]string{}
	hidden := pflag.NewFlagSet("", pflag.ContinueOnError)
	hidden.StringVar(&a.servedName, "served-model-name", "", "")
	hidden.StringVar(&a.tokenizerRevision, "tokenizer-revision", "", "")
	hidden.BoolVar(&a.isEager, "enforce-eager", false, "")
	hidden.Func("gpu-memory-utilization", "", func(text string) (err error) {
		if a.deviceShare, err = strconv.ParseFloat(text, 64); err != nil || !(a.deviceShare > 0 && a.deviceShare <= 1) {
			return errors.New("want a share above 0 and up to 1")
		}
		return nil
	})
	// These set our own at once, so that whichever comes last wins.
	setContext := func(text string) error { return flags.Set("max-context", tokenCount(text)) }
	hidden.Func("max-model-len", "", setContext)
	hidden.Func("max-length", "", setContext)
	hidden.Func("max-num-seqs", "", func(text string) error { return flags.Set("max-sequences", text) })
	hidden.BoolFunc("no-enable-prefix-caching", "", func(text string) error {
		if isOn, err := strconv.ParseBool(text); err != nil || !isOn {
			return err
		}
		return flags.Set("prefix-cache-tokens", "0")
	})

	for _, group := range unappliedArguments {
		for name := range strings.FieldsSeq(group.valued) {
			hidden.Func(name, "", a.noting(name, group))
		}
		for name := range strings.FieldsSeq(group.switches) {
			hidden.BoolFunc(name, "", a.noting(name, group))
		}
	}
	hidden.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
	flags.AddFlagSet(hidden)
}

// tokenCount spells out vLLM's 8k, 8K and auto. It leaves any other text to be judged.
func tokenCount(text string) string {
	if text == "auto" || text == "-1" {
		return "0"
	}
	for suffix, unit := range map[string]float64{"k": 1e3, "K": 1 << 10, "m": 1e6, "M": 1 << 20} {
		digits, hasSuffix := strings.CutSuffix(text, suffix)
		if count, err := strconv.ParseFloat(digits, 64); hasSuffix && err == nil {
			return strconv.FormatFloat(count*unit, 'f', 0, 64)
		}
	}
	return text
}

func (a *foreignArguments) noting(name string, group unapplied) func(string) error {
	return func(value string) error {
		delete(a.refused, name)
		switch {
		case !group.isRefused:
			a.ignore(name, group.reason)
		case slices.Contains(group.neutral, strings.ToLower(value)), value == "", strings.EqualFold(value, "false"):
			a.ignore(name, "this value of it changes nothing")
		default:
			a.refused[name] = group.reason
		}
		return nil
	}
}

func (a *foreignArguments) ignore(name, reason string) { a.ignored[name] = reason }

func (a *foreignArguments) refusal() error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(a.refused)) {
		errs = append(errs, fmt.Errorf("--%s is not supported: %s", name, a.refused[name]))
	}
	return errors.Join(errs...)
}

func (a *foreignArguments) report(logger *slog.Logger) {
	for _, name := range slices.Sorted(maps.Keys(a.ignored)) {
		logger.Warn("an argument has no effect here", "argument", "--"+name, "reason", a.ignored[name])
	}
}
