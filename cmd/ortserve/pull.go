package main

import (
	"github.com/spf13/cobra"

	"github.com/ortserve/ortserve/models/server"
)

func newPullCommand() *cobra.Command {
	flags := modelFlags{Options: server.DefaultOptions()}
	var output string
	command := &cobra.Command{
		Use:   "pull [NAME=]SOURCE...",
		Short: "Download and convert models ahead of time, native library included",
		Long: `Download and convert models ahead of time, so that "ortserve serve" with the same
sources, flags and caches needs no network and writes nothing.`,
		Example: `  ortserve pull HuggingFaceTB/SmolLM2-135M-Instruct
  ortserve pull HuggingFaceTB/SmolLM2-135M-Instruct --output ./smol`,
		SuggestFor: []string{"download", "fetch", "convert", "export"},
		Args:       refuseSwitchValues,
		PreRunE:    readModelVariables,
		RunE: func(command *cobra.Command, args []string) error {
			sources, err := sourcesOrDefault(args)
			if err != nil {
				return err
			}
			return flags.newServer(sources, flags.startLog(command)).Pull(command.Context(), output)
		},
	}
	command.Flags().StringVar(&output, "output", "", "also write a folder that serves with no download and no conversion")
	endSection(command.Flags(), "Flags")
	flags.register(command.Flags())
	return command
}
