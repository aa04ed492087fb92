package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/load"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest"
	"github.com/ortserve/ortserve/v2/rpc"
)

type benchFlags struct {
	url, grpcAddress, apiKey, api                       string
	clients, requests, warmUp, inputWords, outputTokens int
	promptsFile                                         string
	assignments                                         []string
	asJSON                                              bool
}

func newBenchCommand() *cobra.Command {
	var f benchFlags
	command := &cobra.Command{
		Use:   "bench MODEL",
		Short: "Measure any V2, TGI or OpenAI server under load",
		Example: `  ortserve bench smol --clients 16
  ortserve bench smol --api openai --url http://127.0.0.1:8000 --prompts prompts.txt
  ortserve bench iris --api tensors --grpc 127.0.0.1:8081 --clients 16 --requests 50000`,
		Args:    wantArguments(1, "the name of a model on a running server"),
		PreRunE: readClientVariables,
		RunE: func(command *cobra.Command, args []string) error {
			return f.run(command.Context(), args[0], command.OutOrStdout())
		},
	}
	flags := command.Flags()
	flags.StringVar(&f.url, "url", "http://127.0.0.1:8080", "the server's REST address")
	flags.StringVar(&f.grpcAddress, "grpc", "", "the server's gRPC address, to call in place of --url")
	flags.StringVar(&f.apiKey, "api-key", "", "the server's API key")
	choiceVar(flags, &f.api, "api", []string{"v2", "mlserver", "tgi", "openai", "tensors"}, "how to generate, or tensors to call any V2 model")
	countVar(flags, &f.clients, "clients", 1, 1, "requests in flight at once")
	countVar(flags, &f.requests, "requests", 0, 0, "requests to measure (default 4 for each client)")
	countVar(flags, &f.warmUp, "warm-up", 1, 0, "requests to send first, unmeasured")
	countVar(flags, &f.inputWords, "input-tokens", 128, 1, "words in each random prompt, which are about a token each")
	countVar(flags, &f.outputTokens, "output-tokens", 64, 1, "max_new_tokens")
	flags.StringVar(&f.promptsFile, "prompts", "", `file with a prompt on each line: text, or {"text": ..., "parameters": {...}}; they repeat if too few`)
	flags.StringArrayVarP(&f.assignments, "parameter", "p", nil, "a parameter for every request, as NAME=VALUE")
	flags.BoolVar(&f.asJSON, "json", false, "print the report as JSON, with the generated texts")
	return command
}

func (f *benchFlags) run(ctx context.Context, model string, out io.Writer) error {
	requests := cmp.Or(f.requests, 4*f.clients)
	prompts, err := f.prompts(requests)
	if err != nil {
		return err
	}
	endpoint := load.Endpoint{
		Client: &http.Client{Transport: load.NewTransport(ctx, f.clients)},
		URL:    strings.TrimSuffix(f.url, "/"),
		APIKey: f.apiKey,
	}
	var client interface {
		v2.Service
		v2.Streamer
	} = rest.NewClient(f.url, append(withAPIKey(f.apiKey), rest.WithHTTPClient(endpoint.Client))...)
	if f.grpcAddress != "" {
		if f.api == "tgi" || f.api == "openai" {
			return fmt.Errorf("--api %s has no gRPC form; use --url", f.api)
		}
		connection, err := grpc.NewClient(f.grpcAddress, grpc.WithTransportCredentials(insecure.NewCredentials()),
			// A fixed window spares the pings with which gRPC would size it.
			grpc.WithStaticStreamWindowSize(4<<20), grpc.WithStaticConnWindowSize(16<<20))
		if err != nil {
			return err
		}
		defer connection.Close()
		if client = rpc.NewClient(connection); f.apiKey != "" {
			ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+f.apiKey)
		}
	}

	call := map[string]load.Call{
		"v2": load.Stream(client, model), "mlserver": load.Pipeline(client, model), "tgi": endpoint.TGI(), "openai": endpoint.OpenAI(model),
	}[f.api]
	if call == nil {
		if call, err = load.Tensors(ctx, client, model); err != nil {
			return err
		}
	}
	// Warming up on prompts of its own leaves nothing in a server's prefix cache.
	warmUp := load.RandomPrompts(f.warmUp, f.inputWords)
	for i := range warmUp {
		warmUp[i].Parameters = prompts[0].Parameters
	}
	if report := load.Run(ctx, call, warmUp, f.clients, f.warmUp); report.Errors > 0 {
		return errors.New(report.FirstError)
	}
	return f.print(out, load.Run(ctx, call, prompts, f.clients, requests))
}

func (f *benchFlags) prompts(requests int) ([]load.Prompt, error) {
	shared, err := parseAssignments(f.assignments)
	if err != nil {
		return nil, err
	}
	// Other servers do not take a number in a string.
	for name, text := range shared {
		if value, err := v2.ParseJSON([]byte(text.(string))); err == nil {
			shared[name] = value
		}
	}
	if f.api != "tensors" {
		shared["max_new_tokens"] = cmp.Or(shared["max_new_tokens"], any(int64(f.outputTokens)))
	}

	const enoughToDefeatACache = 4096
	prompts := load.RandomPrompts(min(requests, enoughToDefeatACache), f.inputWords)
	if f.promptsFile != "" {
		data, err := os.ReadFile(f.promptsFile)
		if err != nil {
			return nil, err
		}
		if prompts, err = load.ParsePrompts(data); err != nil {
			return nil, fmt.Errorf("%s: %w", f.promptsFile, err)
		}
	}
	for i, prompt := range prompts {
		prompts[i].Parameters = maps.Clone(shared)
		maps.Copy(prompts[i].Parameters, prompt.Parameters)
	}
	return prompts, nil
}

func (f *benchFlags) print(out io.Writer, r load.Report) error {
	if f.asJSON {
		if err := json.NewEncoder(out).Encode(r); err != nil {
			return err
		}
	} else {
		fmt.Fprintf(out, "requests        %d in %.2f s from %d clients, %.1f a second, %d failed\n",
			r.Requests, r.Seconds, r.Clients, r.RequestsPerSecond, r.Errors)
		if r.Tokens > 0 {
			fmt.Fprintf(out, "output tokens   %d, %.1f a second\n", r.Tokens, r.TokensPerSecond)
		}
		for i, spread := range []load.Spread{r.Latency, r.FirstToken, r.BetweenTokens} {
			if spread != (load.Spread{}) {
				fmt.Fprintf(out, "%-15s p50 %.2f ms, p99 %.2f ms\n", []string{"latency", "first token", "between tokens"}[i], spread.P50, spread.P99)
			}
		}
	}
	if r.Errors > 0 {
		return fmt.Errorf("%d requests failed, the first with: %s", r.Errors, r.FirstError)
	}
	return nil
}
