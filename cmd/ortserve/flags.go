package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ortserve/ortserve/runtimes/setting"
)

// dashesForUnderscores accepts flags as KServe spells them, such as --http_port.
func dashesForUnderscores(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	return pflag.NormalizedName(dashed(name))
}

func dashed(name string) string { return strings.ReplaceAll(name, "_", "-") }

const variablePrefix = "ORTSERVE_"

func variableFor(flag string) string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

var serviceLink = regexp.MustCompile(`^(tcp|udp|sctp)://\S+:\d+$`)

// getenv passes over the variables that Kubernetes makes for services, such as
// MLSERVER_GRPC_PORT=tcp://10.0.0.1:80 for one named mlserver-grpc.
func getenv(name string) string {
	if value := os.Getenv(name); !serviceLink.MatchString(value) {
		return value
	}
	return ""
}

// readVariables sets each flag that the command line left alone from its
// ORTSERVE_* variable.
func readVariables(command *cobra.Command, _ []string) error {
	var errs []error
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		name := variableFor(flag.Name)
		value := strings.TrimSpace(getenv(name))
		if !flag.Changed && !flag.Hidden && flag.Name != "help" && value != "" {
			if err := setFlag(command.Flags(), flag, value); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", name, err))
			}
		}
		if flag.Value.Type() == "duration" && strings.HasPrefix(flag.Value.String(), "-") {
			errs = append(errs, fmt.Errorf("--%s (or %s) is %s, and cannot be negative", flag.Name, name, flag.Value))
		}
	})
	return errors.Join(errs...)
}

// readClientVariables is readVariables for a command that has no log.
func readClientVariables(command *cobra.Command, args []string) error {
	for _, warning := range mistypedVariables(command) {
		command.PrintErrln("ortserve:", warning)
	}
	return readVariables(command, args)
}

// setFlag takes a switch's value as manifests spell it.
func setFlag(flags *pflag.FlagSet, flag *pflag.Flag, value string) error {
	if flag.Value.Type() != "bool" {
		return flags.Set(flag.Name, value)
	}
	var on bool
	if setting.Bool(&on)(value) != nil {
		return fmt.Errorf("want true or false, not %q", value)
	}
	return flags.Set(flag.Name, strconv.FormatBool(on))
}

// byteSize is a flag such as 64MiB, 8Gi or 1000000.
type byteSize int64

func (*byteSize) Type() string { return "size" }

func (s *byteSize) String() string {
	if *s <= 0 { // Left to the machine.
		return "0"
	}
	return strings.ReplaceAll(humanize.IBytes(uint64(*s)), " ", "")
}

func (s *byteSize) Set(text string) error {
	bytes, err := humanize.ParseBytes(text)
	if err != nil || bytes > math.MaxInt64 {
		return errors.New("want a size such as 512MiB or 8GB")
	}
	*s = byteSize(bytes)
	return nil
}

// count is an integer flag with a least value.
type count struct {
	value *int
	least int
}

func countVar(flags *pflag.FlagSet, value *int, name string, fallback, least int, usage string) {
	*value = fallback
	flags.Var(count{value, least}, name, usage)
}

func (count) Type() string { return "int" }

func (c count) String() string { return strconv.Itoa(*c.value) }

func (c count) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n < c.least {
		return fmt.Errorf("want a whole number of at least %d", c.least)
	}
	*c.value = n
	return nil
}

// choice is a flag that takes one of a few words, by default the first.
type choice struct {
	value *string
	words []string
}

func choiceVar(flags *pflag.FlagSet, value *string, name string, words []string, usage string) {
	*value = words[0]
	flags.Var(choice{value, words}, name, usage+": "+strings.Join(words, ", "))
}

func (choice) Type() string { return "string" }

func (c choice) String() string { return *c.value }

func (c choice) Set(text string) error {
	if text = strings.ToLower(text); !slices.Contains(c.words, text) {
		return fmt.Errorf("want one of %s", strings.Join(c.words, ", "))
	}
	*c.value = text
	return nil
}
