package main

import (
	"github.com/spf13/cobra"

	"github.com/ortserve/ortserve/models/server"
)

func newPullCommand() *cobra.Command {
	flags := modelFlags{Options: server.DefaultOptions()}
	var output string
	var asJSON bool
	command := &cobra.Command{
		Use:   "pull [NAME=]SOURCE...",
		Short: "Download and convert models ahead of time, native library included",
		Long: `Download and convert models ahead of time, so that "ortserve serve" with the same
sources, flags and caches needs no network and writes nothing.

It then prints the memory that the server will need when --max-sequences callers
each fill --max-context tokens.`,
		Example: `  ortserve pull HuggingFaceTB/SmolLM2-135M-Instruct
  ortserve pull HuggingFaceTB/SmolLM2-135M-Instruct --output ./smol
  ortserve pull HuggingFaceTB/SmolLM2-135M-Instruct --max-context 2048 --max-sequences 8`,
		SuggestFor: []string{"download", "fetch", "convert", "export"},
		Args:       refuseSwitchValues,
		PreRunE:    readModelVariables,
		RunE: func(command *cobra.Command, args []string) error {
			sources, err := sourcesOrDefault(args)
			if err != nil {
				return err
			}
			prepared, err := flags.newServer(sources, flags.startLog(command)).Pull(command.Context(), output)
			if err != nil {
				return err
			}
			return printNeeds(command.OutOrStdout(), prepared, asJSON)
		},
	}
	command.Flags().StringVar(&output, "output", "", "also write a folder that serves with no download and no conversion")
	endSection(command.Flags(), "Flags")
	t := &flags.HuggingFace
	countVar(command.Flags(), &t.MaxContext, "max-context", 0, 0, "tokens that each caller fills (default the model's)")
	countVar(command.Flags(), &t.MaxSequences, "max-sequences", 0, 0, "callers that are answered at once (default 1)")
	countVar(command.Flags(), &t.PrefixTokens, "prefix-cache-tokens", t.PrefixTokens, 0, "tokens of earlier prompts that a model keeps for reuse")
	command.Flags().BoolVar(&asJSON, "json", false, "print the figures as JSON")
	endSection(command.Flags(), "Memory")
	flags.register(command.Flags())
	return command
}
