// Package seldon answers the V2 requests into which Seldon Core 2's agent
// translates OpenAI's chat completions and embeddings. It puts OpenAI's body
// together again, so that they mean what they do on this server's own routes.
package seldon

import (
	"context"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/openai"
	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

// The agent puts the members that it makes no tensors of under bodyKey, and
// again under a key that tells the two calls apart.
const (
	bodyKey       = "llm_parameters"
	chatKey       = "kwargs"
	embeddingsKey = "embedding_parameters"
)

// IsTranslated reports whether the agent made req, for a model whose task has a fixed meaning.
func IsTranslated(info codecs.TextInfo, req *v2.InferRequest) bool {
	_, hasBody := params.AsObject(req.Parameters[bodyKey])
	return hasBody && info.Task != codecs.TaskCustom && len(req.Outputs) == 0 && (isChat(req) || isEmbedding(req))
}

func isChat(req *v2.InferRequest) bool { return hasInput(req, "role") }

func isEmbedding(req *v2.InferRequest) bool {
	return hasInput(req, "input") && req.Parameters[embeddingsKey] != nil
}

func hasInput(req *v2.InferRequest, name string) bool {
	return slices.ContainsFunc(req.Inputs, func(input v2.Tensor) bool { return input.Name == name })
}

// Infer answers a translated request in one reply.
func Infer(ctx context.Context, model codecs.TextModel, req *v2.InferRequest) (reply *v2.InferResponse, err error) {
	err = answer(ctx, model, req, false, func(whole *v2.InferResponse) error {
		reply = whole
		return nil
	})
	return reply, forAgent(err)
}

// InferStream answers a translated request with a part for each of OpenAI's events.
func InferStream(ctx context.Context, model codecs.TextModel, req *v2.InferRequest, send func(*v2.InferResponse) error) error {
	if err := answer(ctx, model, req, true, send); err != nil {
		return forAgent(err)
	}
	return send(&v2.InferResponse{Outputs: chatOutputs(openai.EndOfStream, "")})
}

func answer(ctx context.Context, model codecs.TextModel, req *v2.InferRequest, inParts bool, send func(*v2.InferResponse) error) error {
	body, err := readBody(req)
	if err != nil {
		return err
	}
	model = named{model, req.ModelName, req.ModelVersion}
	out := &output{send: send}
	// The agent streams by the path alone, and a client reads the reply by what it asked for.
	switch streams, _ := params.DecodeBoolean(body["stream"]); {
	case streams && !inParts:
		return codecs.Refuse("stream", "a stream needs a base URL that ends in /infer_stream, not /infer")
	case !streams && inParts:
		return codecs.Refuse("stream", "a base URL that ends in /infer_stream is for streamed chats; end it in /infer for other calls")
	}
	switch task := model.TextInfo().Task; {
	case isChat(req) && codecs.Generates(task):
		return openai.Chat(ctx, model, body, out)
	case isChat(req):
		return codecs.Refuse("model", "a chat needs a model that generates text, but this one's task is %s", task)
	case task != codecs.TaskSentenceEmbeddings || inParts:
		return codecs.Refuse("model", "embeddings need /infer and the task %s; this model's task is %s", codecs.TaskSentenceEmbeddings, task)
	default:
		return openai.Embed(ctx, model, body, out)
	}
}

// named has the name and version that a backend would have given it.
type named struct {
	codecs.TextModel
	name, version string
}

func (m named) TextInfo() codecs.TextInfo {
	info := m.TextModel.TextInfo()
	info.Name, info.Version = m.name, m.version
	return info
}
