package client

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

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/client/load"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest"
	"github.com/ortserve/ortserve/v2/rpc"
)

// Bench is the bench command.
type Bench struct {
	URL, GRPCAddress, APIKey, API                       string
	Clients, Requests, WarmUp, InputWords, OutputTokens int
	PromptsFile                                         string
	// Parameters are written NAME=VALUE.
	Parameters []string
	JSON       bool
}

// Run loads the model with requests, and prints what the clients saw.
func (b *Bench) Run(ctx context.Context, model string, out io.Writer) error {
	requests := cmp.Or(b.Requests, 4*b.Clients)
	prompts, err := b.prompts(requests)
	if err != nil {
		return err
	}
	endpoint := load.Endpoint{
		Client: &http.Client{Transport: load.NewTransport(ctx, b.Clients)},
		URL:    strings.TrimSuffix(b.URL, "/"),
		APIKey: b.APIKey,
	}
	var client interface {
		v2.Service
		v2.Streamer
	} = rest.NewClient(b.URL, append(withAPIKey(b.APIKey), rest.WithHTTPClient(endpoint.Client))...)
	if b.GRPCAddress != "" {
		if b.API == "tgi" || b.API == "openai" {
			return fmt.Errorf("--api %s has no gRPC form; use --url", b.API)
		}
		connection, err := grpc.NewClient(b.GRPCAddress, grpc.WithTransportCredentials(insecure.NewCredentials()),
			// A fixed window spares the pings with which gRPC would size it.
			grpc.WithStaticStreamWindowSize(4<<20), grpc.WithStaticConnWindowSize(16<<20))
		if err != nil {
			return err
		}
		defer connection.Close()
		if client = rpc.NewClient(connection); b.APIKey != "" {
			ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+b.APIKey)
		}
	}

	call := map[string]load.Call{
		"v2": load.Stream(client, model), "mlserver": load.Pipeline(client, model), "tgi": endpoint.TGI(), "openai": endpoint.OpenAI(model),
	}[b.API]
	if call == nil {
		if call, err = load.Tensors(ctx, client, model); err != nil {
			return err
		}
	}
	// Warming up on prompts of its own leaves nothing in a server's prefix cache.
	warmUp := load.RandomPrompts(b.WarmUp, b.InputWords)
	for i := range warmUp {
		warmUp[i].Parameters = prompts[0].Parameters
	}
	if report := load.Run(ctx, call, warmUp, b.Clients, b.WarmUp); report.Errors > 0 {
		return errors.New(report.FirstError)
	}
	return b.print(out, load.Run(ctx, call, prompts, b.Clients, requests))
}

func (b *Bench) prompts(requests int) ([]load.Prompt, error) {
	shared, err := parseAssignments(b.Parameters)
	if err != nil {
		return nil, err
	}
	// Other servers do not take a number in a string.
	for name, text := range shared {
		if value, err := v2.ParseJSON([]byte(text.(string))); err == nil {
			shared[name] = value
		}
	}
	if b.API != "tensors" {
		shared["max_new_tokens"] = cmp.Or(shared["max_new_tokens"], any(int64(b.OutputTokens)))
	}

	const enoughToDefeatACache = 4096
	prompts := load.RandomPrompts(min(requests, enoughToDefeatACache), b.InputWords)
	if b.PromptsFile != "" {
		data, err := os.ReadFile(b.PromptsFile)
		if err != nil {
			return nil, err
		}
		if prompts, err = load.ParsePrompts(data); err != nil {
			return nil, fmt.Errorf("%s: %w", b.PromptsFile, err)
		}
	}
	for i, prompt := range prompts {
		prompts[i].Parameters = maps.Clone(shared)
		maps.Copy(prompts[i].Parameters, prompt.Parameters)
	}
	return prompts, nil
}

func (b *Bench) print(out io.Writer, r load.Report) error {
	if b.JSON {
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
