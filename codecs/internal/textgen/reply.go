package textgen

import (
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/route"
)

// Reply is one sequence. It has the one text that its task's pipeline would name.
type Reply struct {
	GeneratedText   *string  `json:"generated_text,omitempty"`
	SummaryText     *string  `json:"summary_text,omitempty"`
	TranslationText *string  `json:"translation_text,omitempty"`
	Details         *details `json:"details,omitempty"`
}

type ending struct {
	FinishReason    codecs.FinishReason `json:"finish_reason"`
	GeneratedTokens int                 `json:"generated_tokens"`
	// Seed is null unless the text was sampled.
	Seed *uint64 `json:"seed"`
}

type details struct {
	ending
	Prefill         []promptToken `json:"prefill"`
	Tokens          []token       `json:"tokens"`
	TopTokens       [][]token     `json:"top_tokens,omitempty"`
	BestOfSequences []runnerUp    `json:"best_of_sequences,omitempty"`
}

type runnerUp struct {
	GeneratedText string `json:"generated_text"`
	details
}

type promptToken struct {
	ID      int32    `json:"id"`
	Text    string   `json:"text"`
	Logprob *float32 `json:"logprob"`
}

type token struct {
	promptToken
	Special bool `json:"special"`
}

// Run answers the request, and sets the reply's headers.
func (c *Call) Run(w http.ResponseWriter, r *http.Request) (*codecs.Result, error) {
	began := time.Now()
	result, err := c.Model.Respond(r.Context(), c.Request, nil)
	if err != nil {
		return nil, err
	}
	took := time.Since(began)
	c.describe(w, result)
	route.Time(w, took)

	generated := 0
	for _, g := range result.Generations {
		generated += g.GeneratedTokens
	}
	w.Header().Set("X-Prompt-Tokens", strconv.Itoa(result.PromptTokens()))
	w.Header().Set("X-Generated-Tokens", strconv.Itoa(generated))
	w.Header().Set("X-Time-Per-Token", strconv.FormatInt(took.Milliseconds()/int64(max(1, generated)), 10))
	return result, nil
}

// describe sets the headers that are known before the first token.
func (c *Call) describe(w http.ResponseWriter, result *codecs.Result) {
	route.Report(w, result.Ignored, slices.Concat(result.Warnings, c.warnings))
	route.Compute(w, c.Model.TextInfo().Device, c.Request.Inputs)
}

// OneReply is for a request that [Call.RequireOneSequence] has passed.
func OneReply(result *codecs.Result) (Reply, error) {
	if len(result.Generations) != 1 {
		return Reply{}, errSeveralSequences
	}
	return Replies(result, codecs.TaskTextGeneration)[0], nil
}

// Replies has one for each of the result's generations.
func Replies(result *codecs.Result, task string) []Reply {
	replies := make([]Reply, len(result.Generations))
	for i, g := range result.Generations {
		switch task {
		case codecs.TaskSummarization:
			replies[i].SummaryText = &g.Text
		case codecs.TaskTranslation:
			replies[i].TranslationText = &g.Text
		default:
			replies[i].GeneratedText = &g.Text
		}
		if !result.Options.Details {
			continue
		}
		d := detailsOf(g, result.Options)
		if n := result.Options.NumReturnSequences; i%n == 0 && i/n < len(result.RunnersUp) {
			for _, other := range result.RunnersUp[i/n] {
				d.BestOfSequences = append(d.BestOfSequences, runnerUp{other.Text, detailsOf(other, result.Options)})
			}
		}
		replies[i].Details = &d
	}
	return replies
}

func detailsOf(g codecs.Generation, options codecs.GenerateOptions) details {
	d := details{ending: endingOf(g, options), Prefill: make([]promptToken, len(g.Prompt)), Tokens: tokensOf(g.Tokens)}
	for i, t := range g.Prompt {
		d.Prefill[i] = tokenOf(t).promptToken
	}
	if options.TopTokens > 0 {
		for _, t := range g.Tokens {
			d.TopTokens = append(d.TopTokens, tokensOf(t.Top))
		}
	}
	return d
}

func endingOf(g codecs.Generation, options codecs.GenerateOptions) ending {
	e := ending{FinishReason: g.FinishReason, GeneratedTokens: g.GeneratedTokens}
	if e.FinishReason == codecs.FinishTime { // Clients check the reason against a closed list.
		e.FinishReason = codecs.FinishLength
	}
	if options.DoSample {
		e.Seed = &options.Seed
	}
	return e
}

func tokensOf(tokens []codecs.Token) []token {
	converted := make([]token, len(tokens))
	for i, t := range tokens {
		converted[i] = tokenOf(t)
	}
	return converted
}

func tokenOf(t codecs.Token) token {
	converted := token{promptToken{ID: t.ID, Text: t.Text}, t.Special}
	if !math.IsNaN(float64(t.Logprob)) {
		converted.Logprob = new(max(t.Logprob, -math.MaxFloat32)) // JSON has no infinity.
	}
	return converted
}
