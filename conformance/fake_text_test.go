package conformance_test

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/conformance/internal/wire"
)

// generation is what the fake's text model makes of one prompt.
type generation struct {
	tokens []string
	text   string
	reason string
}

// continuation writes words that depend on the prompt and, when sampling, on the seed.
func (s *fake) continuation(prompt string, parameters object) (generation, error) {
	if s.has("keeps parameters") {
		maps.Copy(s.leaked, parameters)
		parameters = s.leaked
	}
	get := func(name string) wire.Value { return wire.Value{Any: parameters}.Get(name) }
	temperature, _ := get("temperature").Int()
	if temperature < 0 && !s.has("takes any temperature") {
		return generation{}, invalid("temperature cannot be negative")
	}
	limit, ok := cmp.Or(get("max_new_tokens"), get("max_tokens")).Int()
	if !ok || s.has("ignores the length") {
		limit = 30
	}
	var seed int64
	if get("do_sample").Any == true || get("temperature").Present && s.has("samples at temperature 0") {
		s.draws++
		if seed, ok = get("seed").Int(); !ok || s.has("ignores the seed") {
			seed = int64(1000 + s.draws)
		}
	}
	g := generation{reason: "length"}
	for i := range limit {
		g.tokens = append(g.tokens, fmt.Sprintf(" é%x", crc32.ChecksumIEEE(fmt.Append(nil, prompt, seed, i))%4096))
	}
	g.text = strings.Join(g.tokens, "")
	for _, stop := range append(get("stop").Texts(), get("stop").Text()) {
		if before, _, found := strings.Cut(g.text, stop); found && stop != "" && !s.has("ignores stop") {
			g.text, g.reason = before, "stop_sequence"
		}
	}
	if get("return_full_text").Any == true || s.has("always repeats the prompt") {
		g.text = prompt + g.text
	}
	return g, nil
}

var knownParameters = strings.Fields("max_new_tokens do_sample return_full_text temperature seed stop repetition_penalty")

func (s *fake) write(req wire.Request, reply *wire.Reply) error {
	if len(req.Inputs) == 0 || len(req.Outputs) > 0 && req.Outputs[0].Name != "generated_text" {
		return invalid("the model takes a text and returns generated_text")
	}
	req = req.Clone()
	for _, input := range req.Inputs[1:] {
		if value, err := wire.ParseJSON(fmt.Append(nil, input.Values[0])); err == nil && !s.has("ignores parameter tensors") {
			req.Parameters[input.Name] = value.Any
		}
	}
	for name := range req.Parameters {
		if !slices.Contains(knownParameters, name) && !s.has("drops unknown parameters") {
			reply.Parameters["ignored_parameters"] = name
		}
	}
	output := wire.Tensor{Name: "generated_text", Datatype: "BYTES", Shape: req.Inputs[0].Shape}
	for _, prompt := range req.Inputs[0].Values {
		g, err := s.continuation(prompt.(string), req.Parameters)
		if err != nil {
			return err
		}
		output.Values = append(output.Values, g.text)
	}
	if s.has("reorders texts") {
		slices.Reverse(output.Values)
	}
	reply.Outputs = []wire.Tensor{output}
	return nil
}

// chunks cuts a text before each space.
func (s *fake) chunks(text string) []string {
	if s.has("streams all at once") {
		return []string{text}
	}
	words := strings.Split(text, " ")
	for i := 1; i < len(words) && !s.has("streams without spaces"); i++ {
		words[i] = " " + words[i]
	}
	return words
}

func (s *fake) stream(req wire.Request) ([]*wire.Reply, error) {
	reply, err := s.infer(req)
	switch {
	case err != nil && s.has("ends a stream in silence"):
		return nil, nil
	case err != nil:
		return nil, err
	case s.has("streams without ids"):
		reply.ID = ""
	case s.has("streams one output"):
		reply.Outputs = reply.Outputs[:1]
	}
	if req.Model != "writer" {
		return []*wire.Reply{reply}, nil
	}
	var replies []*wire.Reply
	for _, chunk := range s.chunks(reply.Outputs[0].Values[0].(string)) {
		part := *reply
		part.Outputs = []wire.Tensor{{Name: "generated_text", Datatype: "BYTES", Shape: []int64{1}, Values: []any{chunk}}}
		replies = append(replies, &part)
	}
	return replies, nil
}

// generate answers the generate route, or generate_stream with one object for each event.
func (s *fake) generate(name string, body wire.Value, streamed bool) ([]object, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !body.Get("text_input").Present && !s.has("needs no text") {
		return nil, invalid("text_input is missing")
	}
	g, err := s.continuation(body.Get("text_input").Text(), body.Get("parameters").Object())
	if err != nil {
		return nil, err
	}
	texts := []string{g.text}
	if streamed {
		if s.has("streams the start of a stop") && g.reason == "stop_sequence" {
			g.text += body.Get("parameters", "stop").Texts()[0][:1]
		}
		texts = s.chunks(g.text)
	}
	var replies []object
	for _, text := range texts {
		reply := object{"text_output": text, "model_name": name}
		if s.has("generates anonymously") {
			delete(reply, "model_name")
		}
		if body.Get("parameters", "details").Any == true {
			logprobs := []object{}
			for id, token := range g.tokens {
				logprobs = append(logprobs, object{"id": id, "text": token, "logprob": -0.5, "special": false})
			}
			if s.has("lists no tokens") {
				logprobs = logprobs[:0]
			}
			reply["details"] = object{"finish_reason": g.reason, "logprobs": logprobs}
		}
		replies = append(replies, reply)
	}
	return replies, nil
}
