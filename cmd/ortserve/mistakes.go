package main

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ortserve/ortserve/codecs/nearmiss"
)

// maxSuggestions keeps a word that many names hold, such as "max", from listing them all.
const maxSuggestions = 3

// similar returns the names that word may be a slip or a part of.
func similar(word string, names []string) []string {
	matcher := &cobra.Command{SuggestionsMinimumDistance: min(2, len(word)/2)}
	for _, name := range names {
		matcher.AddCommand(&cobra.Command{Use: name, Run: func(*cobra.Command, []string) {}})
	}
	found := matcher.SuggestionsFor(word)
	for _, name := range names {
		if strings.HasSuffix(name, "-"+word) && !slices.Contains(found, name) {
			found = append(found, name)
		}
	}
	return found[:min(len(found), maxSuggestions)]
}

// flagNames leaves out the hidden ones, which are other servers'.
func flagNames(command *cobra.Command) (names []string) {
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden {
			names = append(names, flag.Name)
		}
	})
	return names
}

// commandsUnder has each command before its own.
func commandsUnder(parent *cobra.Command) (all []*cobra.Command) {
	for _, command := range parent.Commands() {
		// Those of completion are cobra's.
		if all = append(all, command); command.Name() != "completion" {
			all = append(all, commandsUnder(command)...)
		}
	}
	return all
}

// nameOf is a command as it is typed after the program's name.
func nameOf(command *cobra.Command) string {
	return strings.TrimPrefix(command.CommandPath(), command.Root().Name()+" ")
}

func explainFlagError(command *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		word := unknown.GetSpecifiedName()
		if letters := unknown.GetSpecifiedShortnames(); letters != "" {
			// A long flag with one dash reads as a row of short ones.
			word, _, _ = strings.Cut(letters, "=")
		}
		if near := similar(dashed(word), flagNames(command)); len(word) > 1 && len(near) > 0 {
			err = fmt.Errorf("%w (did you mean --%s?)", err, strings.Join(near, " or --"))
		}
	}
	return fmt.Errorf("%w; see `%s --help`", err, command.CommandPath())
}

// refuseUnknownCommand checks the root's arguments, which it has only if they name no command.
func refuseUnknownCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	hint := ""
	if near := root.SuggestionsFor(args[0]); len(near) > 0 {
		hint = fmt.Sprintf(" (did you mean %s?)", strings.Join(near, " or "))
	} else if strings.ContainsAny(args[0], "/.=") {
		hint = fmt.Sprintf(" (did you mean `ortserve serve %s`?)", args[0])
	}
	return fmt.Errorf("unknown command %q%s; see `ortserve --help`", args[0], hint)
}

// wantArguments is for a command that takes so many, and shows them in its examples.
func wantArguments(count int, what string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) != count {
			return fmt.Errorf("%s takes %s, as in:\n%s", nameOf(command), what, command.Example)
		}
		return nil
	}
}

// refuseSwitchValues catches `--trust-python false`, which would turn the flag on.
func refuseSwitchValues(_ *cobra.Command, sources []string) error {
	for _, source := range sources {
		if word := strings.ToLower(source); word == "true" || word == "false" {
			return fmt.Errorf("%q is no SOURCE: give a switch its value as --flag=%s, or a folder as ./%[1]s", source, word)
		}
	}
	return nil
}

// readModelVariables is readVariables for a command that a lost setting would
// leave with other models, limits or access than were meant.
func readModelVariables(command *cobra.Command, args []string) error {
	errs := []error{readVariables(command, args)}
	for name, word := range unreadVariables(command) {
		if meant := cmp.Or(nearmiss.Of(word, flagNames(command)), word); slices.Contains(flagNames(command), meant) && !command.Flag(meant).Changed {
			errs = append(errs, fmt.Errorf("the variable %s is not read (did you mean %s?); rename or unset it", name, variableFor(meant)))
		}
	}
	return errors.Join(errs...)
}

// unreadVariables yields each ORTSERVE_* variable that no command reads, with
// its name as a flag's.
func unreadVariables(command *cobra.Command) iter.Seq2[string, string] {
	var known []string
	for _, sibling := range commandsUnder(command.Root()) {
		known = append(known, flagNames(sibling)...)
	}
	return func(yield func(name, word string) bool) {
		for _, variable := range os.Environ() {
			name, _, _ := strings.Cut(variable, "=")
			word, isOurs := strings.CutPrefix(strings.ToUpper(name), variablePrefix)
			word = dashed(strings.ToLower(word))
			isRead := slices.Contains(known, word) && name == variableFor(word)
			if isOurs && !isRead && getenv(name) != "" && !yield(name, word) {
				return
			}
		}
	}
}

// mistypedVariables describes each ORTSERVE_* variable that no command reads and that
// resembles one of this command's. Others may be Kubernetes' or the user's own.
func mistypedVariables(command *cobra.Command) (warnings []string) {
	for name, word := range unreadVariables(command) {
		near := similar(word, flagNames(command))
		for i := range near {
			near[i] = variableFor(near[i])
		}
		if len(near) > 0 {
			warnings = append(warnings, fmt.Sprintf("%s has no effect (did you mean %s?)", name, strings.Join(near, " or ")))
		}
	}
	return warnings
}
