package openai

import (
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/apicall"
	"github.com/ortserve/ortserve/codecs/internal/route"
	"github.com/ortserve/ortserve/codecs/params"
	"github.com/ortserve/ortserve/v2/jsontree"
)

// shape is what tells a text completion from a chat's.
type shape interface {
	// whole is the choice for one finished sequence.
	whole(index int, g codecs.Generation, result *codecs.Result) any
	// parts are the choices that a chunk adds to a stream, each an event.
	parts(chunk codecs.Chunk, result *codecs.Result) []any
}

type completion struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	Model   string `json:"model"`
	Version string `json:"model_version,omitempty"`
	// Fingerprint is optional to OpenAI, but TGI's client requires it.
	Fingerprint string `json:"system_fingerprint"`
	Choices     []any  `json:"choices"`
	// Usage is a *usage. A stream has it only if asked, and then nil until the end.
	Usage any `json:"usage,omitempty"`
}

type usage struct {
	PromptTokens     int `json:"prompt_tokens"`
	CompletionTokens int `json:"completion_tokens"`
	TotalTokens      int `json:"total_tokens"`
	PromptDetails    struct {
		CachedTokens int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
}

// generation is a call to a model that generates.
type generation struct {
	*call
	streams, streamsUsage bool
}

func newGeneration(c *call, defaultTokens int) (g generation, err error) {
	g.call = c
	c.DefaultToSampling(defaultTokens)
	c.Request.Names["max_new_tokens"], c.Request.Names["num_return_sequences"] = "max_tokens", "n"
	if c.Body["max_completion_tokens"] != nil { // It has replaced max_tokens, which some clients always send.
		delete(c.Body, "max_tokens")
	}
	if seed, _ := c.Body["seed"].(int64); seed < -1 { // OpenAI's seeds are signed.
		c.Body["seed"] = uint64(seed)
	}
	if g.streams, err = route.TakeBool(c.Body, "stream"); err != nil {
		return g, err
	}
	options, err := route.AsObject("stream_options", route.Take(c.Body, "stream_options"))
	if err != nil {
		return g, err
	}
	if g.streamsUsage, err = route.TakeBool(options, "include_usage"); err != nil {
		return g, err
	}
	for _, name := range slices.Sorted(maps.Keys(options)) {
		if options[name] != nil && options[name] != false {
			c.Request.Fields["stream_options."+name] = options[name]
		}
	}
	return g, c.takeResponseFormat()
}

// takeResponseFormat also reads TGI's spelling, which InferenceClient sends.
func (c *call) takeResponseFormat() error {
	sent := route.Take(c.Body, "response_format")
	format, isObject := sent.(jsontree.Object)
	if !isObject && sent != nil {
		return codecs.Invalid("response_format must be a JSON object, not %s", route.Describe(sent))
	}
	if len(format) > 0 {
		c.Request.Names["grammar"], c.Request.Names["json_schema"] = "response_format", "response_format"
	}
	wrapper, _ := format.Get("json_schema").(jsontree.Object)
	schema, hasSchema := wrapper.Get("schema").(jsontree.Object)
	switch kind := format.Get("type"); {
	case len(format) == 0 || kind == "text":
	case format.Get("value") != nil:
		c.Request.Parameters["grammar"] = format
	case kind == "json_schema" && hasSchema:
		c.Request.Parameters["json_schema"] = schema
	case kind == "json_schema" && wrapper.Get("schema") != nil:
		return codecs.Refuse("response_format", "the schema must be a JSON object, not %s", route.Describe(wrapper.Get("schema")))
	case kind == "json_schema" && (wrapper == nil || slices.ContainsFunc(wrapper, isStray)):
		return codecs.Refuse("response_format", `the schema is missing; write {"type": "json_schema", "json_schema": {"name": ..., "schema": ...}}`)
	case kind == "json_object", kind == "json_schema":
		c.Request.Parameters["json_schema"] = jsontree.Object{}.With("type", "object")
	default:
		return codecs.Refuse("response_format", "the type %s is not supported; use text, json_object, json_schema, or regex with a value", route.Describe(kind))
	}
	return nil
}

// isStray tells a schema in the wrong place from one that was left out.
func isStray(m jsontree.Member) bool {
	return m.Value != nil && m.Key != "name" && m.Key != "description" && m.Key != "strict"
}

// maxTopTokens is OpenAI's limit, and the parameter table's.
const maxTopTokens = 20

// askForLogprobs takes from a field how many of the likeliest tokens to list.
func (g generation) askForLogprobs(field string, value any) error {
	count, err := params.DecodeInteger(value)
	if value != nil && (err != nil || count < 0 || count > maxTopTokens) {
		return codecs.Refuse(field, "must be an integer from 0 to %d, not %s", maxTopTokens, route.Describe(value))
	}
	g.Request.Parameters["details"], g.Request.Parameters["top_n_tokens"] = true, int64(count)
	return nil
}

// answer names a reply and the chunks of a stream by their kinds of object.
func (g generation) answer(s shape, idPrefix, object, chunkObject string) error {
	if err := g.TakeRest(unsupported); err != nil {
		return err
	}
	reply := completion{ID: idPrefix + rand.Text(), Object: object, Created: time.Now().Unix(), Model: g.Info.Name, Version: g.Info.Version}
	reply.Fingerprint = strings.TrimRight(strings.Join([]string{"ortserve", g.ServerVersion, g.Info.Device}, "-"), "-")
	if g.streams {
		reply.Object = chunkObject
		return g.stream(s, reply)
	}
	result, err := g.Model.Respond(g.Ctx, &g.Request, nil)
	if err != nil {
		return err
	}
	for i, sequence := range result.Generations {
		reply.Choices = append(reply.Choices, s.whole(i, sequence, result))
	}
	reply.Usage = g.usageOf(result)
	return g.Out.Whole(result, reply)
}

func (g generation) stream(s shape, event completion) error {
	if g.streamsUsage {
		event.Usage = (*usage)(nil)
	}
	result, err := g.Model.Respond(g.Ctx, &g.Request, func(result *codecs.Result, chunk codecs.Chunk) error {
		for _, choice := range s.parts(chunk, result) {
			event.Choices = []any{choice}
			if err := g.Out.Event(result, event); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil || !g.streamsUsage {
		return err
	}
	event.Choices, event.Usage = []any{}, g.usageOf(result)
	return g.Out.Event(result, event)
}

// usageOf counts a prompt once, and every sequence that was made from it.
func (g generation) usageOf(result *codecs.Result) *usage {
	u := usage{PromptTokens: result.PromptTokens(), CompletionTokens: result.GeneratedTokens()}
	u.PromptDetails.CachedTokens = result.CachedTokens()
	u.TotalTokens = u.PromptTokens + u.CompletionTokens
	return &u
}

// finishReason is nil for a sequence that goes on.
func finishReason(g *codecs.Generation) *string {
	switch {
	case g == nil:
		return nil
	case apicall.RanOut(g):
		return new("length")
	default:
		return new("stop")
	}
}
