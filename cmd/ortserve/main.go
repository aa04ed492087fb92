// Command ortserve serves Hugging Face text models and ONNX models over the
// Open Inference Protocol.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"
)

// errLogged ends a command whose log already says why it failed.
var errLogged = errors.New("see the log")

func main() {
	hideKeyInCommandLine()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	if command, err := newRootCommand().ExecuteContextC(ctx); err != nil {
		if !errors.Is(err, errLogged) {
			command.PrintErrln("ortserve:", err)
		}
		os.Exit(1)
	}
	runtime.KeepAlive(ballast)
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "ortserve",
		Short: "Serve Hugging Face text models and ONNX models over the Open Inference Protocol (KServe V2)",
		Example: `  ortserve serve smol=HuggingFaceTB/SmolLM2-135M-Instruct
  ortserve infer smol "The old mill stood" -p max_new_tokens=20`,
		Args:                       refuseUnknownCommand,
		RunE:                       func(command *cobra.Command, _ []string) error { return command.Help() },
		Version:                    version(),
		SuggestionsMinimumDistance: 2,
		SilenceErrors:              true,
		SilenceUsage:               true,
	}
	root.SetGlobalNormalizationFunc(dashesForUnderscores)
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		// A mistyped command is the reason that its flags are unknown.
		if command == root && root.Flags().NArg() > 0 {
			return refuseUnknownCommand(root, root.Flags().Args())
		}
		return explainFlagError(command, err)
	})
	showSectionsInHelp(root)
	root.AddCommand(newServeCommand(), newPullCommand(), newCacheCommand(), newListCommand(), newInferCommand(), newBenchCommand(), newConformanceCommand(), newVersionCommand())
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.Example = "  source <(ortserve completion bash)"
	}
	return root
}
