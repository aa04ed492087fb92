package openai

import (
	"maps"
	"net/http"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/apicall"
	"github.com/ortserve/ortserve/codecs/internal/route"
	v2 "github.com/ortserve/ortserve/v2"
)

// These routes are vLLM's.

type tokenization struct {
	Count          int      `json:"count"`
	MaxModelLength int      `json:"max_model_len"`
	IDs            []int32  `json:"tokens"`
	Spellings      []string `json:"token_strs"`
}

func (s *server) withTokenizer(w http.ResponseWriter, r *http.Request, body v2.Parameters, answer func(*call) error) error {
	name, err := route.ChooseModel(s.backend, r, body["model"])
	if err != nil {
		return err
	}
	tasks := route.TasksForAny(s.backend, name)
	if body["messages"] != nil {
		tasks = codecs.GenerativeTasks()
	}
	return s.calls().Answer(w, r, body, tasks, func(c *apicall.Call) error { return answer(&call{c}) })
}

func tokenize(c *call) error {
	wantsSpellings, err := route.TakeBool(c.Body, "return_token_strs")
	if err != nil {
		return err
	}
	read := c.tokenizePrompt
	if c.Body["messages"] != nil {
		read = c.tokenizeChat
	}
	result, err := read()
	if err != nil {
		return err
	}
	reply := tokenization{Count: len(result.PromptIDs[0]), MaxModelLength: maxModelLength(c.Info), IDs: append([]int32{}, result.PromptIDs[0]...)}
	if wantsSpellings {
		if _, reply.Spellings, err = c.Model.Detokenize(c.Ctx, reply.IDs); err != nil {
			return err
		}
	}
	return c.Out.Whole(result, reply)
}

func (c *call) tokenizePrompt() (_ *codecs.Result, err error) {
	sent := route.Take(c.Body, "prompt")
	text, isText := sent.(string)
	if !isText {
		return nil, codecs.Refuse("prompt", "must be a string, not %s", route.Describe(sent))
	}
	addsSpecialTokens := true
	if c.Body["add_special_tokens"] != nil {
		if addsSpecialTokens, err = route.TakeBool(c.Body, "add_special_tokens"); err != nil {
			return nil, err
		}
	}
	spans, err := c.Model.Tokenize(c.Ctx, text, addsSpecialTokens)
	ids := make([]int32, len(spans))
	for i, span := range spans {
		ids[i] = span.ID
	}
	return &codecs.Result{PromptIDs: [][]int32{ids}, Ignored: c.unread()}, err
}

func (c *call) tokenizeChat() (*codecs.Result, error) {
	if c.Body["prompt"] != nil {
		return nil, codecs.Invalid("the request has both a prompt and messages: send one or the other")
	}
	if err := c.takeMessages(); err != nil {
		return nil, err
	}
	if err := c.TakeRest(unsupported); err != nil {
		return nil, err
	}
	c.Request.PromptOnly = true
	result, err := c.Model.Respond(c.Ctx, &c.Request, nil)
	if err == nil && len(result.PromptIDs) != 1 {
		err = codecs.Refuse("messages", "this model's handler writes the prompt, so its tokens are not shown; /v1/messages/count_tokens counts them")
	}
	return result, err
}

func (s *server) detokenize(w http.ResponseWriter, r *http.Request) error {
	body, err := s.api.ReadObject(r)
	if err != nil {
		return err
	}
	return s.withTokenizer(w, r, body, func(c *call) error {
		sent := route.Take(c.Body, "tokens")
		items, isList := sent.([]any)
		if !isList {
			return codecs.Refuse("tokens", "must be a list of token ids, not %s", route.Describe(sent))
		}
		ids, err := tokenIDs("tokens", items)
		if err != nil {
			return err
		}
		text, _, err := c.Model.Detokenize(c.Ctx, ids)
		if err != nil {
			return err
		}
		return c.Out.Whole(&codecs.Result{Ignored: c.unread()}, map[string]string{"prompt": text})
	})
}

// unread names the members that are left, for a route that makes no request of its model.
func (c *call) unread() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.Body)), func(name string) bool { return c.Body[name] == nil })
}
