package openai

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/route"
	v2 "github.com/ortserve/ortserve/v2"
)

type embedding struct {
	Object    string `json:"object"`
	Index     int    `json:"index"`
	Embedding any    `json:"embedding"`
}

type embeddings struct {
	list[embedding]
	Model   string `json:"model"`
	Version string `json:"model_version,omitempty"`
	Usage   struct {
		PromptTokens int `json:"prompt_tokens"`
		TotalTokens  int `json:"total_tokens"`
	} `json:"usage"`
}

func embed(c *call) error {
	wereOpenAIs, err := c.takeInput()
	if err != nil {
		return err
	}
	format := route.Take(c.Body, "encoding_format")
	if format != nil && format != "float" && format != "base64" {
		return codecs.Refuse("encoding_format", "must be float or base64, not %s", route.Describe(format))
	}
	if err := c.TakeRest(unsupported); err != nil {
		return err
	}
	// OpenAI's vectors have unit length, so its users take a dot product for the cosine.
	c.Request.Defaults = v2.Parameters{"normalize": true, "pool": true}
	result, err := c.Model.Respond(c.Ctx, &c.Request, nil)
	if err != nil {
		return err
	}
	if len(result.Embeddings) == 0 {
		return codecs.Invalid("this model's handler returns something other than one vector for each text; call POST / or V2")
	}
	if wereOpenAIs {
		result.Warnings = append(result.Warnings, "the token ids lack this model's special tokens, so they were read as OpenAI's, from cl100k_base")
	}
	reply := embeddings{list: list[embedding]{Object: "list"}, Model: c.Info.Name, Version: c.Info.Version}
	for i, values := range result.Embeddings {
		var vector any = values
		if format == "base64" {
			data, _ := binary.Append(nil, binary.LittleEndian, values) // Floats have a fixed size.
			vector = base64.StdEncoding.EncodeToString(data)
		}
		reply.Data = append(reply.Data, embedding{"embedding", i, vector})
	}
	reply.Usage.PromptTokens, reply.Usage.TotalTokens = result.PromptTokens(), result.PromptTokens()
	return c.Out.Whole(result, reply)
}

// takeInput looks for OpenAI's token ids only in a list of lists, which is how LangChain sends them.
func (c *call) takeInput() (wereOpenAIs bool, err error) {
	items, _ := c.Body["input"].([]any)
	if err := c.takeTextsOrIDs("input"); err != nil {
		return false, err
	}
	if slices.ContainsFunc(items, func(item any) bool { _, isList := item.([]any); return isList }) {
		wereOpenAIs, err = c.spellOpenAITokens()
	}
	return wereOpenAIs, cmp.Or(err, c.checkHandlerGetsText("input"))
}
