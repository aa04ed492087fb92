package soaktest

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest"
)

// answer is what a reply says, without its ids and timings.
type answer struct {
	text    string
	numbers []float32
}

// equals allows numbers the rounding that differs with the size of a batch.
func (a answer) equals(b answer) bool {
	return a.text == b.text && slices.EqualFunc(a.numbers, b.numbers, func(x, y float32) bool { return math.Abs(float64(x-y)) < 1e-4 })
}

// question is what a call asks, on any route.
type question struct {
	model      string
	texts      []string
	rows       []float32
	parameters v2.Parameters
}

// A route asks a question over one API, and hands on each part of the reply.
type route struct {
	name string
	ask  func(ctx context.Context, q question, receive func(answer)) error
}

type v2Client interface {
	v2.Service
	v2.Streamer
}

// client has every route to one server.
type client struct {
	url        string
	http       *http.Client
	rest, grpc v2Client
}

func newClient(server *servertest.Server) *client {
	// It drops a spare connection before the server would, which could cross with a call.
	shared := &http.Client{Transport: keyedTransport{&http.Transport{MaxIdleConnsPerHost: 1024, IdleConnTimeout: 5 * time.Second}}}
	return &client{url: server.URL, http: shared, rest: rest.NewClient(server.URL, rest.WithHTTPClient(shared)), grpc: server.GRPC}
}

func (c *client) inferRoutes() []route {
	return []route{{"V2 REST", infer(c.rest)}, {"V2 gRPC", infer(c.grpc)}}
}

func (c *client) tensorRoutes() []route {
	binary := rest.NewClient(c.url, rest.WithHTTPClient(c.http), rest.WithBinaryTensors())
	return append(c.inferRoutes(), route{"V2 REST, binary", infer(binary)})
}

func (c *client) embeddingRoutes() []route {
	inputs := func(q question) any { return map[string]any{"inputs": q.texts} }
	return append(c.inferRoutes(),
		c.jsonRoute("TEI", "/embed", inputs),
		c.jsonRoute("Endpoints", "/predict", inputs, "embeddings"),
		c.jsonRoute("OpenAI", "/v1/embeddings", func(q question) any { return map[string]any{"input": q.texts} }, "data", "embedding"))
}

func (c *client) generationRoutes() []route {
	tgi := func(q question) any { return map[string]any{"inputs": q.texts[0], "parameters": q.parameters} }
	endpoints := func(q question) any { return map[string]any{"inputs": q.texts, "parameters": q.parameters} }
	completion := func(q question) any { return with(q.parameters, v2.Parameters{"prompt": q.texts[0]}) }
	return append(c.inferRoutes(),
		route{"V2 REST, streamed", inferStream(c.rest)},
		route{"V2 gRPC, streamed", inferStream(c.grpc)},
		c.jsonRoute("TGI", "/generate", tgi, "generated_text"),
		c.jsonRoute("TGI, streamed", "/generate_stream", tgi, "token", "text"),
		c.jsonRoute("Endpoints", "/predict", endpoints, "generated_text"),
		c.jsonRoute("OpenAI completions", "/v1/completions", completion, "choices", "text"))
}

func (c *client) chatRoutes() []route {
	chat := func(stream bool) func(question) any {
		return func(q question) any {
			body := with(q.parameters, v2.Parameters{"stream": stream, "messages": []any{map[string]string{"role": "user", "content": q.texts[0]}}})
			delete(body, "return_full_text")
			return body
		}
	}
	response := func(stream bool) func(question) any {
		return func(q question) any {
			body := chat(stream)(q).(v2.Parameters)
			body["input"] = body["messages"]
			delete(body, "messages")
			return body
		}
	}
	return []route{
		c.jsonRoute("OpenAI chat", "/v1/chat/completions", chat(false), "choices", "message", "content"),
		c.jsonRoute("OpenAI chat, streamed", "/v1/chat/completions", chat(true), "choices", "delta", "content"),
		c.jsonRoute("OpenAI responses", "/v1/responses", response(false), "output", "content", "text"),
		c.jsonRoute("OpenAI responses, streamed", "/v1/responses", response(true), "delta"),
		c.jsonRoute("Anthropic", "/v1/messages", chat(false), "content", "text"),
		c.jsonRoute("Anthropic, streamed", "/v1/messages", chat(true), "delta", "text"),
	}
}

func with(parameters, more v2.Parameters) v2.Parameters {
	joined := maps.Clone(parameters)
	maps.Copy(joined, more)
	return joined
}

func (q question) request() *v2.InferRequest {
	input := v2.NewBytesTensor("text_inputs", []int64{int64(len(q.texts))}, q.texts)
	if q.rows != nil {
		input = v2.NewTensor("X", []int64{int64(len(q.rows) / 4), 4}, q.rows)
	}
	return &v2.InferRequest{ModelName: q.model, ID: uuid.NewString(), Parameters: q.parameters, Inputs: []v2.Tensor{input}}
}

func infer(service v2.Service) func(context.Context, question, func(answer)) error {
	return func(ctx context.Context, q question, receive func(answer)) error {
		request := q.request()
		reply, err := service.Infer(ctx, request)
		if err != nil {
			return err
		}
		return readPart(request, reply, receive)
	}
}

func inferStream(streamer v2.Streamer) func(context.Context, question, func(answer)) error {
	return func(ctx context.Context, q question, receive func(answer)) error {
		// The parts of several texts may interleave in any order.
		q.texts = q.texts[:1]
		request := q.request()
		return streamer.InferStream(ctx, request, func(part *v2.InferResponse) error { return readPart(request, part, receive) })
	}
}

func readPart(request *v2.InferRequest, part *v2.InferResponse, receive func(answer)) error {
	if part.ID != request.ID || part.ModelName != request.ModelName {
		return fmt.Errorf("request %.40s got the reply to %.40s, from %s", request.ID, part.ID, part.ModelName)
	}
	var said answer
	for _, output := range part.Outputs {
		switch {
		case output.Name == "generated_text":
			texts, err := output.Strings()
			if err != nil {
				return err
			}
			said.text = strings.Join(texts, "\x00")
		case output.Datatype == v2.FP32:
			numbers, err := v2.Values[float32](output)
			if err != nil {
				return err
			}
			said.numbers = append(said.numbers, numbers...)
		}
	}
	receive(said)
	return nil
}

// jsonRoute finds the answer under keys, in the reply or in each of its events.
func (c *client) jsonRoute(name, path string, bodyOf func(question) any, keys ...string) route {
	return route{name, func(ctx context.Context, q question, receive func(answer)) error {
		body, err := json.Marshal(bodyOf(q))
		if err != nil {
			return err
		}
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url+"/models/"+q.model+path, bytes.NewReader(body))
		if err != nil {
			return err
		}
		reply, err := c.http.Do(request)
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		if reply.StatusCode != http.StatusOK {
			return refusal(reply)
		}
		lines := bufio.NewScanner(reply.Body)
		for lines.Scan() {
			data := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("data:")))
			if len(data) == 0 || string(data) == "[DONE]" || bytes.HasPrefix(data, []byte("event:")) {
				continue
			}
			var value any
			if err := json.Unmarshal(data, &value); err != nil {
				return errors.Join(lines.Err(), err)
			}
			if object, _ := value.(map[string]any); object["error"] != nil {
				return fmt.Errorf("the stream ended with %s", data)
			}
			var said answer
			said.collect(value, keys)
			receive(said)
		}
		return lines.Err()
	}}
}

func refusal(reply *http.Response) error {
	body, err := io.ReadAll(reply.Body)
	if err != nil {
		return err
	}
	if reply.StatusCode == http.StatusTooManyRequests && reply.Header.Get("Retry-After") == "" {
		return fmt.Errorf("a 429 has no Retry-After: %s", body)
	}
	return v2.Errorf(v2.KindOfHTTPStatus(reply.StatusCode), "%s: %s", reply.Status, body)
}

// collect follows keys through objects, and through every item of a list.
func (a *answer) collect(value any, keys []string) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			a.collect(item, keys)
		}
	case map[string]any:
		if len(keys) > 0 {
			a.collect(value[keys[0]], keys[1:])
		}
	case string:
		a.text += value
	case float64:
		a.numbers = append(a.numbers, float32(value))
	}
}
