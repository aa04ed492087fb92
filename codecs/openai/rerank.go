package openai

import (
	"encoding/json"

	"github.com/google/uuid"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/route"
)

type rankedDocument struct {
	Index    int `json:"index"`
	Document struct {
		Text string `json:"text"`
	} `json:"document"`
	Score float32 `json:"relevance_score"`
}

type ranking struct {
	ID      string `json:"id"`
	Model   string `json:"model"`
	Version string `json:"model_version,omitempty"`
	Usage   struct {
		PromptTokens int `json:"prompt_tokens"`
		TotalTokens  int `json:"total_tokens"`
	} `json:"usage"`
	Results []rankedDocument `json:"results"`
}

// rerank is the route that vLLM and KServe add to OpenAI's.
func rerank(c *call) error {
	query, documents := route.Take(c.Body, "query"), route.Take(c.Body, "documents")
	if query == nil || documents == nil {
		return codecs.Invalid(`the body needs a query and documents, such as {"query": "Who?", "documents": ["Ann did."]}`)
	}
	c.Request.Inputs, c.Request.Names["inputs"] = codecs.PartsOf(map[string]any{"query": query, "texts": documents}), "documents"
	// vLLM's clients send 0 for all.
	if c.Body["top_n"] == int64(0) {
		delete(c.Body, "top_n")
	}
	if err := c.TakeRest(unsupported); err != nil {
		return err
	}
	c.Request.Defaults = map[string]any{"return_documents": true}
	result, err := c.Model.Respond(c.Ctx, &c.Request, nil)
	if err != nil {
		return err
	}
	reply := ranking{ID: "rerank-" + uuid.NewString(), Model: c.Info.Name, Version: c.Info.Version}
	if reply.Results, err = rankedDocuments(result); err != nil {
		return err
	}
	reply.Usage.PromptTokens, reply.Usage.TotalTokens = result.PromptTokens(), result.PromptTokens()
	return c.Out.Whole(result, reply)
}

// rankedDocuments reads the pipeline's entries, or those that a handler has left of them.
func rankedDocuments(result *codecs.Result) (_ []rankedDocument, err error) {
	text := result.Value
	if text == nil {
		if text, err = json.Marshal(result.Output); err != nil {
			return nil, err
		}
	}
	var entries []struct {
		Index *int
		Score *float32
		Text  string
	}
	errOtherForm := codecs.Invalid("this model's handler returns something other than an index and a score for each text; call POST / or V2")
	if json.Unmarshal(text, &entries) != nil {
		return nil, errOtherForm
	}
	documents := make([]rankedDocument, len(entries))
	for i, entry := range entries {
		if entry.Index == nil || entry.Score == nil {
			return nil, errOtherForm
		}
		documents[i].Index, documents[i].Score, documents[i].Document.Text = *entry.Index, *entry.Score, entry.Text
	}
	return documents, nil
}
