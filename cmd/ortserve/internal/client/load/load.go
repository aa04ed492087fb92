// Package load drives an inference server with concurrent clients and measures
// what they see.
package load

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	v2 "github.com/ortserve/ortserve/v2"
)

// Prompt is one request's text, and its parameters by transformers' names.
type Prompt struct {
	Text       string
	Parameters v2.Parameters
}

// Reply is what one request produced. Tokens is the server's own count, or 0
// if it gives none.
type Reply struct {
	Text   string
	Tokens int
}

// Call sends one request, and calls arrived as each streamed piece of text does.
type Call func(ctx context.Context, prompt Prompt, arrived func()) (Reply, error)

// Report is the outcome of a run. Requests that failed count only as errors.
type Report struct {
	Clients           int     `json:"clients"`
	Requests          int     `json:"requests"`
	Errors            int     `json:"errors"`
	FirstError        string  `json:"first_error,omitempty"`
	Seconds           float64 `json:"seconds"`
	RequestsPerSecond float64 `json:"requests_per_second"`
	Tokens            int     `json:"output_tokens"`
	TokensPerSecond   float64 `json:"output_tokens_per_second"`
	Latency           Spread  `json:"latency_ms"`
	FirstToken        Spread  `json:"first_token_ms,omitzero"`
	BetweenTokens     Spread  `json:"between_tokens_ms,omitzero"`
	// Texts are in the order of the requests, for counting a server's tokens
	// when it does not.
	Texts []string `json:"texts,omitempty"`
}

// Spread is two percentiles, in milliseconds.
type Spread struct {
	P50 float64 `json:"p50"`
	P99 float64 `json:"p99"`
}

func spreadOf(durations []time.Duration) Spread {
	if len(durations) == 0 {
		return Spread{}
	}
	slices.Sort(durations)
	nearestRank := func(percent int) float64 {
		return float64(durations[(len(durations)*percent+99)/100-1]) / float64(time.Millisecond)
	}
	return Spread{nearestRank(50), nearestRank(99)}
}

type outcome struct {
	Reply
	err     error
	latency time.Duration
	// waits are for the first piece, and then between pieces.
	waits []time.Duration
}

// Run sends so many requests, going round the prompts. Each client sends its
// next as soon as its last is answered.
func Run(ctx context.Context, call Call, prompts []Prompt, clients, requests int) Report {
	outcomes := make([]outcome, requests)
	var taken atomic.Int64
	var running sync.WaitGroup
	started := time.Now()
	for range clients {
		running.Go(func() {
			for i := int(taken.Add(1)) - 1; i < requests; i = int(taken.Add(1)) - 1 {
				outcomes[i] = measure(ctx, call, prompts[i%len(prompts)])
			}
		})
	}
	running.Wait()
	return summarize(outcomes, clients, time.Since(started))
}

func measure(ctx context.Context, call Call, prompt Prompt) (o outcome) {
	sent := time.Now()
	last := sent
	o.Reply, o.err = call(ctx, prompt, func() {
		now := time.Now()
		o.waits, last = append(o.waits, now.Sub(last)), now
	})
	o.latency = time.Since(sent)
	return o
}

func summarize(outcomes []outcome, clients int, elapsed time.Duration) Report {
	r := Report{Clients: clients, Requests: len(outcomes), Seconds: elapsed.Seconds()}
	var latencies, firsts, gaps []time.Duration
	for _, o := range outcomes {
		if r.Texts = append(r.Texts, o.Text); o.err != nil {
			if r.Errors++; r.Errors == 1 {
				r.FirstError = o.err.Error()
			}
			continue
		}
		r.Tokens, latencies = r.Tokens+o.Tokens, append(latencies, o.latency)
		if len(o.waits) > 0 {
			firsts, gaps = append(firsts, o.waits[0]), append(gaps, o.waits[1:]...)
		}
	}
	if !slices.ContainsFunc(r.Texts, func(text string) bool { return text != "" }) {
		r.Texts = nil
	}
	r.RequestsPerSecond, r.TokensPerSecond = float64(len(latencies))/r.Seconds, float64(r.Tokens)/r.Seconds
	r.Latency, r.FirstToken, r.BetweenTokens = spreadOf(latencies), spreadOf(firsts), spreadOf(gaps)
	return r
}
