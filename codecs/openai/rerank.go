package openai

import (
	"encoding/json"
	"slices"

	"github.com/google/uuid"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/route"
	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

var rankingTasks = []string{codecs.TaskTextRanking}

type rankedDocument struct {
	Index    int            `json:"index"`
	Document map[string]any `json:"document,omitempty"`
	Score    float32        `json:"relevance_score"`
}

// ranking counts its tokens twice: in usage for Jina's clients, and in meta for Cohere's.
type ranking struct {
	ID      string `json:"id"`
	Model   string `json:"model"`
	Version string `json:"model_version,omitempty"`
	Usage   struct {
		PromptTokens int `json:"prompt_tokens"`
		TotalTokens  int `json:"total_tokens"`
	} `json:"usage"`
	Meta struct {
		Tokens struct {
			Input int `json:"input_tokens"`
		} `json:"tokens"`
	} `json:"meta"`
	Results []rankedDocument `json:"results"`
}

// rerankAsCohere is for Cohere's and Jina's clients, which send documents of any
// length and expect scores from 0 to 1.
func rerankAsCohere(c *call) error {
	c.Request.Defaults = v2.Parameters{"return_documents": true, "truncate": true, "function_to_apply": "sigmoid"}
	// Saying so must not unset the sigmoid.
	if route.IsFalse(c.Body["raw_scores"]) {
		delete(c.Body, "raw_scores")
	}
	return rerank(c)
}

// rerankAsKServe keeps the model's own scores, as vLLM does behind KServe.
func rerankAsKServe(c *call) error {
	c.Request.Defaults = v2.Parameters{"return_documents": true}
	return rerank(c)
}

func rerank(c *call) error {
	query, sent := route.Take(c.Body, "query"), route.Take(c.Body, "documents")
	if query == nil || sent == nil {
		return codecs.Invalid(`the body needs a query and documents, such as {"query": "Who?", "documents": ["Ann did."]}`)
	}
	documents := params.AsList(sent)
	texts, err := documentTexts(documents, route.Take(c.Body, "rank_fields"))
	if err != nil {
		return err
	}
	c.Request.Inputs, c.Request.Names["inputs"] = codecs.PartsOf(map[string]any{"query": query, "texts": texts}), "documents"
	// vLLM's clients send 0 for all.
	if c.Body["top_n"] == int64(0) {
		delete(c.Body, "top_n")
	}
	if err := c.TakeRest(unsupported); err != nil {
		return err
	}
	result, err := c.Model.Respond(c.Ctx, &c.Request, nil)
	if err != nil {
		return err
	}
	reply := ranking{ID: "rerank-" + uuid.NewString(), Model: c.Info.Name, Version: c.Info.Version}
	if reply.Results, err = rankedDocuments(result); err != nil {
		return err
	}
	// A handler may have changed the documents, or their order.
	if !c.Info.HasHandler && len(result.Readings) == len(documents) {
		for i, ranked := range reply.Results {
			if members, isObject := documents[ranked.Index].(map[string]any); isObject && ranked.Document != nil {
				reply.Results[i].Document = members
			}
		}
	}
	tokens := result.PromptTokens()
	reply.Usage.PromptTokens, reply.Usage.TotalTokens, reply.Meta.Tokens.Input = tokens, tokens, tokens
	return c.Out.Whole(result, reply)
}

// documentTexts takes strings, and objects that have their text in the member that rankFields names.
func documentTexts(documents []any, rankFields any) ([]any, error) {
	field := "text"
	if fields := params.AsList(rankFields); rankFields != nil && len(fields) > 0 {
		if field, _ = fields[0].(string); field == "" || len(fields) > 1 {
			return nil, codecs.Refuse("rank_fields", "must name one member; to rank by several, join them in each document's text")
		}
	}
	if len(documents) == 0 {
		return nil, codecs.Refuse("documents", "send at least one")
	}
	texts := slices.Clone(documents)
	for i, document := range documents {
		if members, isObject := document.(map[string]any); isObject && members["image"] == nil {
			texts[i] = members[field]
		}
		if !params.IsText(texts[i]) {
			return nil, codecs.Refuse("documents", "element %d must be a string, or an object with a string in %s and no image", i, route.Describe(field))
		}
	}
	return texts, nil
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
		Text  *string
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
		if documents[i] = (rankedDocument{Index: *entry.Index, Score: *entry.Score}); entry.Text != nil {
			documents[i].Document = map[string]any{"text": *entry.Text}
		}
	}
	return documents, nil
}
