// Command dockerfile checks ../../Dockerfile with BuildKit's own parser and
// rules, and no daemon. It is a module of its own, to keep BuildKit out of the server's.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/linter"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
)

const checkout = "../.."

func main() {
	if err := check(); err != nil {
		fmt.Fprintln(os.Stderr, "Dockerfile:", err)
		os.Exit(1)
	}
}

func check() error {
	file, err := os.Open(filepath.Join(checkout, "Dockerfile"))
	if err != nil {
		return err
	}
	defer file.Close()
	parsed, err := parser.Parse(file)
	if err != nil {
		return err
	}
	var errs []error
	for _, warning := range parsed.Warnings {
		errs = append(errs, errors.New(warning.Short))
	}
	stages, _, err := instructions.Parse(parsed.AST, linter.New(&linter.Config{
		Warn: func(_, _, _, message string, _ []parser.Range) { errs = append(errs, errors.New(message)) },
	}))
	var earlier []string
	for _, stage := range stages {
		for _, command := range stage.Commands {
			if copying, ok := command.(*instructions.CopyCommand); ok {
				errs = append(errs, checkSources(copying, earlier))
			}
		}
		earlier = append(earlier, stage.Name)
	}
	return errors.Join(append(errs, err)...)
}

func checkSources(copying *instructions.CopyCommand, stages []string) error {
	if copying.From != "" {
		if !slices.Contains(stages, copying.From) {
			return fmt.Errorf("%s: no earlier stage has that name", copying)
		}
		return nil
	}
	for _, source := range copying.SourcePaths {
		if _, err := os.Stat(filepath.Join(checkout, source)); err != nil {
			return fmt.Errorf("%s: %w", copying, err)
		}
	}
	return nil
}
