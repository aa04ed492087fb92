package soaktest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	v2 "github.com/ortserve/ortserve/v2"
)

const (
	root        = "../../../../"
	checkpoints = root + "runtimes/huggingface/testdata/"

	chatTemplate = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:"
	// hooks are valid Starlark and Python.
	hooks = `def preprocess(request):
    return request | {"inputs": ["Note: " + text for text in request["inputs"]]}

def on_chunk(text, request):
    return text.replace("e", "3")

def postprocess(outputs, request):
    return [{"generated_text": request["inputs"][0][-9:] + output["generated_text"]} for output in outputs]
`
	// A batch is larger than the queue, so that every call waits for company.
	batching = `"max_batch_size": 1000, "max_batch_time": 0.2`
)

// model is one of the server's, with the calls that it gets and how they ended.
type model struct {
	name string
	// folder, if any, is copied, and files are added as names and contents.
	folder string
	files  []string
	// settings are members of its model-settings.json.
	settings string
	// generates is set for a model with slots.
	generates bool
	routes    func(*client) []route
	questions []question
	calls     []call

	// capacity is in calls a second, as last measured.
	capacity float64
	// due is how many calls the capacities add up to, over the overload's time.
	due                              float64
	offered, answered, refused, left atomic.Int64
	inFlight                         atomic.Int64
}

// settingsFile differs for each revision, so that a load replaces the model.
func (m *model) settingsFile(revision int64) string {
	return "{" + strings.TrimSuffix(fmt.Sprintf(`"platform": "revision %d",%s`, revision, m.settings), ",") + "}"
}

// call is a question on a route, with the answer that it got from an idle server.
type call struct {
	route
	question
	alone answer
}

func (c *call) String() string {
	return fmt.Sprintf("%s over %s, %q with %v", c.model, c.name, c.texts, c.parameters)
}

// send returns what arrived, even on an error. It calls onPart after each part.
func (c *call) send(ctx context.Context, onPart func()) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return c.sendUntilDone(ctx, onPart)
}

// sendUntilDone has no deadline of its own, for a call that is as much work as many.
func (c *call) sendUntilDone(ctx context.Context, onPart func()) (whole answer, err error) {
	err = c.ask(ctx, c.question, func(part answer) {
		whole = answer{whole.text + part.text, append(whole.numbers, part.numbers...)}
		onPart()
	})
	return whole, err
}

func soakedModels(withReal bool) []*model {
	everyRoute := func(c *client) []route { return append(c.generationRoutes(), c.chatRoutes()...) }
	generator := func(name, folder string, routes func(*client) []route, files ...string) *model {
		return &model{name: name, folder: folder, files: files, generates: true, routes: routes, questions: generations(7, 48)}
	}
	all := []*model{
		generator("llama", checkpoints+"tiny/llama", everyRoute, "chat_template.jinja", chatTemplate),
		generator("flan-t5", checkpoints+"seq2seq/flan-t5", (*client).generationRoutes),
		generator("starlark", checkpoints+"tiny/gpt2", (*client).generationRoutes, "handler.star", hooks),
		{name: "embedder", folder: checkpoints + "encoders/tiny/sentences-mean", routes: (*client).embeddingRoutes, questions: embeddings()},
		{name: "onnx", folder: root + "examples/models/scale/2", settings: batching, routes: (*client).tensorRoutes, questions: tables()},
		generator("python", checkpoints+"tiny/qwen3", (*client).generationRoutes, "handler.py", hooks),
	}
	if withReal {
		fromHub := func(id string) string { return `"parameters": {"extra": {"pretrained_model": "` + id + `"}}` }
		all = append(all,
			&model{name: "distilgpt2", settings: fromHub("distilbert/distilgpt2"), generates: true, routes: (*client).generationRoutes, questions: generations(1, 6)},
			&model{name: "minilm", settings: fromHub("sentence-transformers/all-MiniLM-L6-v2"), routes: (*client).embeddingRoutes, questions: embeddings()})
	}
	return all
}

var words = strings.Fields("the old mill stood by a river and Zoë sold café bread to seven tired sailors before dawn")

// sentence differs for each n.
func sentence(n, length int) string {
	text := fmt.Sprint(n)
	for i := range length {
		text += " " + words[(n+i*(n%7+1))%len(words)]
	}
	return text
}

// generations asks so many questions in each way, of tokens or up to twice as many.
func generations(each, tokens int) (questions []question) {
	for n, way := range slices.Repeat([]v2.Parameters{
		{"temperature": 0.0},
		{"temperature": 0.0, "repetition_penalty": 1.3},
		{"temperature": 0.9, "top_p": 0.95, "seed": int64(7)},
		{"temperature": 0.0, "num_beams": int64(3)},
		{"temperature": 1.2, "top_k": int64(40), "seed": int64(8), "stop": `["the", "é", "a "]`},
		{"temperature": 0.0, "regex": `[a-z]{2,9}( [a-z]{2,9}){5}\.`},
		{"temperature": 0.8, "seed": int64(9), "json_schema": `{"properties": {"name": {"type": "string", "maxLength": 20}}, "required": ["name"]}`},
	}, each) {
		texts := []string{sentence(n, 1+n%9)}
		if n%3 == 0 { // One of a few long starts, which outnumber what the server keeps.
			texts[0] = sentence(n%4, tokens) + texts[0]
		}
		if n%5 == 0 {
			texts = append(texts, sentence(1000+n, 3))
		}
		limits := v2.Parameters{"max_new_tokens": int64(tokens + n*5%tokens), "return_full_text": false}
		questions = append(questions, question{texts: texts, parameters: with(way, limits)})
	}
	return questions
}

func embeddings() (questions []question) {
	for n := range 30 {
		questions = append(questions, question{texts: []string{sentence(n, 1+n%12), sentence(1000+n, 9)}[:1+n%2]})
	}
	return questions
}

func tables() (questions []question) {
	for n := range 60 {
		rows := make([]float32, 4*(1+n%13))
		for i := range rows {
			rows[i] = float32(100*n + i)
		}
		questions = append(questions, question{rows: rows})
	}
	return questions
}
