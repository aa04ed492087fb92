package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/client"
)

func newInferCommand() *cobra.Command {
	var f client.Infer
	command := &cobra.Command{
		Use:   "infer MODEL TEXT|FILE",
		Short: "Send a text, an image or a recording to a running server, and print the answer as it is generated",
		Example: `  ortserve infer smol "The old mill stood" -p max_new_tokens=20
  ortserve infer smol --chat "What is a mill?" --system "Answer in one line."
  ortserve infer tickets "Where is my parcel?"
  ortserve infer resnet-50 cat.jpg
  ortserve infer whisper-tiny talk.mp3 -p return_timestamps=true
  ortserve infer smol - -p temperature=0.8 -p 'stop=["\n"]' < prompt.txt`,
		SuggestFor: []string{"chat", "generate", "predict"},
		Args:       wantArguments(2, "a model's name and one quoted text (or - for standard input)"),
		PreRunE:    readClientVariables,
		RunE: func(command *cobra.Command, args []string) error {
			return f.Run(command.Context(), args[0], args[1], command.InOrStdin(), command.OutOrStdout(), command.ErrOrStderr())
		},
	}
	flags := command.Flags()
	flags.StringVar(&f.URL, "url", "http://127.0.0.1:8080", "the server's REST address")
	flags.StringVar(&f.APIKey, "api-key", "", "the server's API key")
	flags.StringArrayVarP(&f.Parameters, "parameter", "p", nil, "a generation parameter, as NAME=VALUE")
	flags.BoolVar(&f.Chat, "chat", false, "send TEXT as a user's message, or as a whole chat if it is a JSON list of messages")
	flags.StringVar(&f.System, "system", "", "a system message to start the chat with; implies --chat")
	return command
}

func newListCommand() *cobra.Command {
	var f client.List
	command := &cobra.Command{
		Use:   "list",
		Short: "List a running server's models, with their memory, their context and why any failed",
		Example: `  ortserve list
  ortserve list --url https://models.example.com --json`,
		SuggestFor: []string{"ls", "ps", "models", "status"},
		Args:       wantArguments(0, "the server's address as --url"),
		PreRunE:    readClientVariables,
		RunE: func(command *cobra.Command, _ []string) error {
			return f.Run(command.Context(), command.OutOrStdout())
		},
	}
	flags := command.Flags()
	flags.StringVar(&f.URL, "url", "http://127.0.0.1:8080", "the server's REST address")
	flags.StringVar(&f.APIKey, "api-key", "", "the server's API key")
	flags.BoolVar(&f.JSON, "json", false, "print the list as JSON, with each model's source and whole commit")
	return command
}

func newBenchCommand() *cobra.Command {
	var f client.Bench
	command := &cobra.Command{
		Use:   "bench MODEL",
		Short: "Measure any V2, TGI or OpenAI server under load",
		Example: `  ortserve bench smol --clients 16
  ortserve bench smol --api openai --url http://127.0.0.1:8000 --prompts prompts.txt
  ortserve bench iris --api tensors --grpc 127.0.0.1:8081 --clients 16 --requests 50000`,
		Args:    wantArguments(1, "the name of a model on a running server"),
		PreRunE: readClientVariables,
		RunE: func(command *cobra.Command, args []string) error {
			return f.Run(command.Context(), args[0], command.OutOrStdout())
		},
	}
	flags := command.Flags()
	flags.StringVar(&f.URL, "url", "http://127.0.0.1:8080", "the server's REST address")
	flags.StringVar(&f.GRPCAddress, "grpc", "", "the server's gRPC address, to call in place of --url")
	flags.StringVar(&f.APIKey, "api-key", "", "the server's API key")
	choiceVar(flags, &f.API, "api", []string{"v2", "mlserver", "tgi", "openai", "tensors"}, "how to generate, or tensors to call any V2 model")
	countVar(flags, &f.Clients, "clients", 1, 1, "requests in flight at once")
	countVar(flags, &f.Requests, "requests", 0, 0, "requests to measure (default 4 for each client)")
	countVar(flags, &f.WarmUp, "warm-up", 1, 0, "requests to send first, unmeasured")
	countVar(flags, &f.InputWords, "input-tokens", 128, 1, "words in each random prompt, which are about a token each")
	countVar(flags, &f.OutputTokens, "output-tokens", 64, 1, "max_new_tokens")
	flags.StringVar(&f.PromptsFile, "prompts", "", `file with a prompt on each line: text, or {"text": ..., "parameters": {...}}; they repeat if too few`)
	flags.StringArrayVarP(&f.Parameters, "parameter", "p", nil, "a parameter for every request, as NAME=VALUE")
	flags.BoolVar(&f.JSON, "json", false, "print the report as JSON, with the generated texts")
	return command
}

func newConformanceCommand() *cobra.Command {
	var f client.Conformance
	command := &cobra.Command{
		Use:   "conformance",
		Short: "Check any V2 server against the protocol",
		Long: `Check any server of the Open Inference Protocol (V2) from outside, over REST, gRPC or both.

By default it only reads and sends small inference requests, some of them invalid.
The datatype rules need the echo models of examples/models, and are skipped without them.
It exits with status 1 when a required rule fails or the server cannot be reached.`,
		Example: `  ortserve conformance --http http://localhost:8080 --grpc localhost:8081
  ortserve conformance --http https://models.example.com -H "Authorization: Bearer $TOKEN" --model iris
  ortserve conformance --grpc localhost:8001 --model resnet --sample request.json --format junit > report.xml
  ortserve conformance --http localhost:8080 --text-model gpt2 --rule generation,stream
  ortserve conformance --list`,
		Args: wantArguments(0, "the server's addresses as flags"),
		RunE: func(command *cobra.Command, _ []string) error {
			return f.Run(command.Context(), command.OutOrStdout())
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.Target.HTTP, "http", "", "`URL` of the REST server")
	flags.StringVar(&f.Target.GRPC, "grpc", "", "`ADDR` of the gRPC server: host:port, or grpcs://host:port for TLS")
	flags.StringVar(&f.Target.Model, "model", "", "`NAME` of the model to call (default: one that the server lists)")
	flags.StringVar(&f.SampleFile, "sample", "", "`FILE` with a JSON request that --model accepts (default: made up from metadata)")
	flags.StringVar(&f.Target.TextModel, "text-model", "", "`NAME` of a text-generation model (default: recognized by its metadata)")
	flags.StringSliceVar(&f.Target.Rules, "rule", nil, "run only these `RULES`: ids, groups or levels")
	flags.BoolVar(&f.List, "list", false, "list the rules and exit")
	flags.StringVar(&f.Format, "format", "text", "`FORMAT` of the report: text, json or junit")
	flags.BoolVar(&f.Strict, "strict", false, "exit with status 1 when a rule of any level fails")
	flags.BoolVar(&f.Target.Stress, "stress", false, "also send large bodies and inputs that can crash a fragile server")
	flags.StringVar(&f.Target.Reload, "reload", "", "also unload and load the model `NAME`")
	flags.DurationVar(&f.Target.Timeout, "timeout", 30*time.Second, "limit for each call")
	flags.StringArrayVarP(&f.Headers, "header", "H", nil, "`HEADER` for every request, as \"Name: value\"; may be repeated")
	flags.StringVar(&f.CAFile, "tls-ca", "", "PEM `FILE` of the authorities to trust, in place of the system's")
	flags.StringVar(&f.CertFile, "tls-cert", "", "PEM `FILE` of a client certificate")
	flags.StringVar(&f.KeyFile, "tls-key", "", "PEM `FILE` of that certificate's key")
	flags.BoolVar(&f.Insecure, "tls-insecure", false, "use TLS without verifying the server's certificate")
	command.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	return command
}
