package soaktest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	v2 "github.com/ortserve/ortserve/v2"
)

// A hazard is a caller who would read what is not theirs, end the server or shut
// others out. Its models are not overloaded, so each call has one right outcome.
type hazard struct {
	name string
	// try returns an error for any other outcome.
	try   func(context.Context) error
	tries atomic.Int64
}

func (s *soak) allHazards() []*hazard {
	return []*hazard{
		{name: "Replies that could never fit", try: s.askForTooMuch},
		{name: "Large chats", try: s.sendLargeChat},
		{name: "Long queries that many pairs share", try: s.shareLongQuery},
		{name: "Grammars that blow up", try: s.sendExplosiveGrammars},
		{name: "1,024 prompts beside lone ones", try: s.bulkBesideLone("bulk-generator")},
		{name: "1,024 texts to embed beside lone ones", try: s.bulkBesideLone("bulk-embedder")},
		{name: "Empty tensors", try: s.sendEmptyTensor},
		{name: "Endless loops", try: s.loopWithoutEnd},
		{name: "Graphs that outgrow their memory", try: s.outgrowMemory},
		{name: "Control tokens in messages", try: s.typeControlTokens},
		{name: "Guesses at another's prompt", try: s.guessAtPrefix},
		{name: "Echoes of a hook's private prompt", try: s.echoPrivatePrompt},
		{name: "Other sites, hosts and keys", try: s.knockAsStranger},
		{name: "Idle connections", try: s.holdIdleConnections},
		{name: "Touched weights", try: s.touchWeights},
		{name: "Workers that crash", try: s.crashWorker},
	}
}

// hazardModels get no calls but the hazards'.
func hazardModels() []*model {
	const (
		llama    = checkpoints + "tiny/llama"
		encoders = checkpoints + "encoders/tiny/"
	)
	graph := func(name, settings string) *model {
		return &model{name: name, files: []string{"model.onnx", readGraph(name)}, settings: `"parameters": {"extra": {` + settings + `}}`}
	}
	generator := func(name string, files ...string) *model {
		return &model{name: name, folder: llama, files: files, routes: (*client).generationRoutes, questions: generations(1, 2)[:3]}
	}
	return []*model{
		generator("bulk-generator"),
		generator("touched"),
		{name: "bulk-embedder", folder: encoders + "sentences-mean", routes: (*client).embeddingRoutes, questions: embeddings()},
		{name: "chat", folder: llama, files: []string{"chat_template.jinja", chatTemplate}},
		{name: "prefixes", folder: llama},
		{name: "private", folder: llama, files: []string{"handler.star", privateHook}},
		{name: "masks", folder: encoders + "bert-masks"},
		{name: "states", folder: encoders + "bert-states"},
		{name: "spans", folder: encoders + "bert-spans"},
		{name: "entails", folder: encoders + "xlm-roberta-entailment"},
		{name: "ranks", folder: encoders + "bert-ranking"},
		graph("lstm", ""),
		graph("loop", `"run_timeout": "500ms"`),
		graph("grow-scan", `"max_memory": "16MiB"`),
		graph("grow-tile", `"max_memory": "16MiB"`),
		generator("crashes", "handler.py", crashingHook),
	}
}

func (s *soak) try(h *hazard) {
	// A hazard is many calls.
	ctx, cancel := context.WithTimeout(s.ctx, 5*patience)
	defer cancel()
	if err := h.try(ctx); err != nil {
		s.fail("%s: %v", h.name, err)
	}
	h.tries.Add(1)
}

func (s *soak) hazardModel(name string) *model {
	return s.hazardModels[slices.IndexFunc(s.hazardModels, func(m *model) bool { return m.name == name })]
}

// expect posts JSON, and gives the reply's body if it has this status and holds these words.
func (c *client) expect(ctx context.Context, path string, body any, status int, words ...string) (string, error) {
	data, err := json.Marshal(body)
	if err != nil {
		return "", err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url+path, bytes.NewReader(data))
	if err != nil {
		return "", err
	}
	return c.expectOf(request, status, words...)
}

func (c *client) expectOf(request *http.Request, status int, words ...string) (string, error) {
	reply, err := c.http.Do(request)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err == nil && (reply.StatusCode != status || !holdsAll(string(body), words)) {
		err = fmt.Errorf("%s: got %s with %.400s, but want %d with %q", request.URL.Path, reply.Status, body, status, words)
	}
	return string(body), err
}

func holdsAll(text string, words []string) bool {
	for _, word := range words {
		if !strings.Contains(text, word) {
			return false
		}
	}
	return true
}

// wantFailure is nil if err is of this kind and holds these words.
func wantFailure(err error, kind v2.Kind, words ...string) error {
	if err != nil && v2.KindOf(err) == kind && holdsAll(err.Error(), words) {
		return nil
	}
	return fmt.Errorf("got the error %v, but want a %d with %q", err, kind.HTTPStatus(), words) //nolint:errorlint // It may be nil.
}

// until polls for something that the server does after it has replied.
func until(ctx context.Context, what string, done func() (bool, error)) error {
	for {
		if isDone, err := done(); isDone || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", what, ctx.Err())
		case <-time.After(50 * time.Millisecond):
		}
	}
}
