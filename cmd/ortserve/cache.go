package main

import (
	"github.com/spf13/cobra"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/caches"
	"github.com/ortserve/ortserve/models/server"
	"github.com/ortserve/ortserve/runtimes"
)

func newCacheCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "cache",
		Short: "Show and free what is kept on disk",
		Example: `  ortserve cache list
  ortserve cache prune --dry-run`,
		SuggestFor: []string{"prune", "clean", "rm", "gc"},
		Args:       wantArguments(0, "the word list or prune"),
		RunE:       func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(newCacheListCommand(), newCachePruneCommand())
	return command
}

func newCacheListCommand() *cobra.Command {
	var host runtimes.Host
	var f caches.List
	command := &cobra.Command{
		Use:   "list",
		Short: "List the converted graphs, copies, native libraries, handlers' packages and downloads",
		Example: `  ortserve cache list
  ortserve cache list --cache-dir /var/cache/ortserve --json`,
		Args:    wantArguments(0, "the cache's folder as --cache-dir"),
		PreRunE: readModelVariables,
		RunE: func(command *cobra.Command, _ []string) error {
			return f.Run(server.Cached(host), command.OutOrStdout())
		},
	}
	cacheDirVar(command.Flags(), &host.CacheDir)
	command.Flags().BoolVar(&f.JSON, "json", false, "print the list as JSON, with each item's path")
	return command
}

func newCachePruneCommand() *cobra.Command {
	var host runtimes.Host
	var f caches.Prune
	command := &cobra.Command{
		Use:   "prune [ID...]",
		Short: "Remove what has not been used for a while and can be made again, or the items that are named",
		Long: `Remove what has not been used for a while and can be made again, or the items that are named.

It is safe while servers run. It never removes what a process is using, this release's
native library, or anything in the Hugging Face cache that another tool put there.
What "ortserve pull" made goes only with --unused-days 0, or by name, since servers
that mount the cache read-only cannot record that they use it.`,
		Example: `  ortserve cache prune --dry-run
  ortserve cache prune --unused-days 0 --downloads
  ortserve cache prune 3f2a9c01b7de`,
		PreRunE: readModelVariables,
		RunE: func(command *cobra.Command, ids []string) error {
			return f.Run(command.Context(), server.Cached(host), ids, command.OutOrStdout())
		},
	}
	flags := command.Flags()
	cacheDirVar(flags, &host.CacheDir)
	countVar(flags, &f.UnusedDays, "unused-days", 30, 0, "days for which an item must have gone unused; 0 takes all that are not in use")
	flags.BoolVar(&f.Downloads, "downloads", false, "also remove models that only ortserve downloaded, if the Hub still has them")
	flags.BoolVar(&f.DryRun, "dry-run", false, "say what would be removed, and remove nothing")
	flags.BoolVar(&f.JSON, "json", false, "print what became of each item as JSON")
	return command
}
