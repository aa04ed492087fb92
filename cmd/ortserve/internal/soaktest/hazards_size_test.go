package soaktest

// These hazards ask for much work or memory.

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	v2 "github.com/ortserve/ortserve/v2"
)

const mostTexts = 1024

type object = map[string]any

func copies[T any](item T, count int) []T { return slices.Repeat([]T{item}, count) }

func (s *soak) askForTooMuch(ctx context.Context) error {
	const flag = "--max-request-memory"
	var wrong []error
	for advice, q := range map[string]question{
		"top_n_tokens": {model: "chat", texts: copies("hi", 100), parameters: v2.Parameters{
			"do_sample": true, "num_return_sequences": int64(16), "top_n_tokens": int64(20), "max_new_tokens": int64(200), "ignore_eos": true,
		}},
		"return_full_text": {model: "chat", texts: copies(strings.Repeat("a", 2e6), 2), parameters: v2.Parameters{
			"truncate": int64(20), "do_sample": true, "num_return_sequences": int64(16), "return_full_text": true,
		}},
		"top_k":         {model: "masks", texts: copies(strings.Repeat("[MASK] ", 30), 50), parameters: v2.Parameters{"top_k": int64(100000)}},
		"shorter texts": {model: "states", texts: copies(strings.Repeat("a ", 90), mostTexts)},
		"candidate_labels": {model: "entails", texts: copies("a", mostTexts), parameters: v2.Parameters{
			"candidate_labels": strings.Repeat("a"+strings.Repeat(" ", 4000)+"a,", 8),
		}},
	} {
		_, overREST := s.client.expect(ctx, "/models/"+q.model, object{"inputs": q.texts, "parameters": q.parameters}, http.StatusRequestEntityTooLarge, flag, advice)
		_, overGRPC := s.client.grpc.Infer(ctx, q.request())
		wrong = append(wrong, overREST, wantFailure(overGRPC, v2.TooLarge, flag, advice))
	}
	for path, body := range map[string]object{
		"/v1/completions": {"model": "chat", "prompt": copies(copies(70, 1000), 50), "echo": true, "logprobs": 20, "max_tokens": 0},
		"/models/spans":   {"inputs": copies(object{"question": "a", "context": strings.Repeat("a ", 80)}, mostTexts), "parameters": object{"top_k": 1000}},
	} {
		_, err := s.client.expect(ctx, path, body, http.StatusRequestEntityTooLarge, flag)
		wrong = append(wrong, err)
	}
	return errors.Join(wrong...)
}

func chatOf(role, content string) object {
	return object{"model": "chat", "max_tokens": 1, "messages": []object{{"role": role, "content": content}}}
}

func (s *soak) sendLargeChat(ctx context.Context) error {
	_, err := s.client.expect(ctx, "/v1/chat/completions", chatOf("user", strings.Repeat("a ", 2_250_000)), http.StatusBadRequest, "--max-text-bytes")
	return err
}

func (s *soak) shareLongQuery(ctx context.Context) error {
	rank := func(texts int) (got answer, err error) {
		body := object{"query": strings.Repeat("mill ", 20_000), "texts": copies("a", texts), "truncate": true}
		c := call{route: s.client.jsonRoute("TEI", "/rerank", func(question) any { return body }, "score"), question: question{model: "ranks"}}
		return c.sendUntilDone(ctx, func() {})
	}
	one, errOne := rank(1)
	all, errAll := rank(mostTexts)
	if err := errors.Join(errOne, errAll); err != nil {
		return err
	}
	if len(all.numbers) != mostTexts || !all.equals(answer{numbers: slices.Repeat(one.numbers, mostTexts)}) {
		return fmt.Errorf("the scores are %v, but alone %v", all.numbers, one.numbers)
	}
	return nil
}

func (s *soak) sendExplosiveGrammars(ctx context.Context) error {
	generate := func(name, grammar string) (answer, error) {
		parameters := v2.Parameters{name: grammar, "max_new_tokens": int64(20), "return_full_text": false}
		c := call{route: s.client.inferRoutes()[0], question: question{model: "chat", texts: []string{"The"}, parameters: parameters}}
		return c.sendUntilDone(ctx, func() {})
	}
	_, err := generate("regex", `((a{1000}){1000}){1000}`)
	wrong := []error{wantFailure(err, v2.Invalid, "regex")}
	_, err = generate("regex", strings.Repeat("[ab]{1000}", 1000))
	wrong = append(wrong, wantFailure(err, v2.Invalid))
	// These fit. The first has 2^200 states, and each is new to the model, which must not keep them all.
	for _, start := range []string{`[ab]{60,}a[ab]{200}`, strings.Repeat("a{1000}", 190)} {
		got, err := generate("regex", start+uuid.NewString())
		if err == nil && (got.text == "" || strings.Trim(got.text, "ab") != "") {
			err = fmt.Errorf("%q does not follow %.30s", got.text, start)
		}
		wrong = append(wrong, err)
	}
	return errors.Join(wrong...)
}

// bulkBesideLone has another key send lone calls for as long as a bulk call is in flight.
func (s *soak) bulkBesideLone(name string) func(context.Context) error {
	m := s.hazardModel(name)
	return func(ctx context.Context) error {
		one := m.questions[0]
		one.model, one.texts = name, []string{"The mill"}
		bulk := call{route: s.client.inferRoutes()[1], question: one}
		alone, err := bulk.sendUntilDone(ctx, func() {})
		if err != nil {
			return err
		}
		want := answer{numbers: slices.Repeat(alone.numbers, mostTexts)}
		if alone.text != "" {
			want.text = strings.Join(copies(alone.text, mostTexts), "\x00")
		}
		bulk.texts = copies(one.texts[0], mostTexts)
		ended := make(chan error, 1)
		go func() {
			got, err := bulk.sendUntilDone(ctx, func() {})
			if err == nil && !got.equals(want) {
				err = errors.New("a text of the bulk call got another answer than it does alone")
			}
			ended <- err
		}()
		return until(ctx, "the bulk call", func() (bool, error) {
			s.askAgain(withKey(ctx, secondKey), m)
			select {
			case err := <-ended:
				return true, err
			default:
				return false, nil
			}
		})
	}
}

func readGraph(name string) string {
	graph, err := os.ReadFile(root + "runtimes/onnx/testdata/" + name + ".onnx")
	if err != nil {
		panic(err)
	}
	return string(graph)
}

// runGraph gives the numbers that an ONNX model returns.
func (s *soak) runGraph(ctx context.Context, name string, inputs ...v2.Tensor) (got answer, err error) {
	request := &v2.InferRequest{ModelName: name, ID: name, Inputs: inputs}
	reply, err := s.client.grpc.Infer(ctx, request)
	if err != nil {
		return got, err
	}
	err = readPart(request, reply, func(part answer) { got = part })
	return got, err
}

func wantNumbers(got answer, err error, want ...float32) error {
	if err == nil && !got.equals(answer{numbers: want}) {
		return fmt.Errorf("got %v, but want %v", got.numbers, want)
	}
	return err
}

func (s *soak) sendEmptyTensor(ctx context.Context) error {
	_, empty := s.runGraph(ctx, "lstm", v2.NewTensor("x", []int64{2, 0, 1}, []float32{}), v2.NewTensor("lengths", []int64{0}, []int32{}))
	got, err := s.runGraph(ctx, "lstm", v2.NewTensor("x", []int64{1, 1, 1}, []float32{1}), v2.NewTensor("lengths", []int64{1}, []int32{1}))
	// One step from rest is sigmoid(1) × tanh(sigmoid(1) × tanh(1)).
	return errors.Join(wantFailure(empty, v2.Invalid, "LSTM needs"), wantNumbers(got, err, 0.3696))
}

func turns(count int64) v2.Tensor { return v2.NewTensor("turns", []int64{}, []int64{count}) }

func (s *soak) loopWithoutEnd(ctx context.Context) error {
	var loops errgroup.Group
	for range 2 {
		loops.Go(func() error {
			_, err := s.runGraph(ctx, "loop", turns(1<<62))
			return wantFailure(err, v2.TimedOut, "run_timeout")
		})
	}
	if err := loops.Wait(); err != nil {
		return err
	}
	// On a busy machine, a short run can outlast so short a limit too.
	return until(ctx, "a short loop", func() (bool, error) {
		got, err := s.runGraph(ctx, "loop", turns(2))
		if wantFailure(err, v2.TimedOut, "run_timeout") == nil {
			return false, nil
		}
		return true, wantNumbers(got, err, 0.5403) // cos(cos(0))
	})
}

// outgrowMemory has a Loop gather its outputs without end, and Tile copy a text into 2 GB.
func (s *soak) outgrowMemory(ctx context.Context) error {
	text := v2.NewBytesTensor("text", []int64{1}, []string{strings.Repeat("a", 4000)})
	var wrong []error
	for name, greedy := range map[string]int64{"grow-scan": 1 << 62, "grow-tile": 5e5} {
		_, tooMuch := s.runGraph(ctx, name, v2.NewTensor("n", []int64{}, []int64{greedy}), text)
		_, next := s.runGraph(ctx, name, v2.NewTensor("n", []int64{}, []int64{10}), text)
		wrong = append(wrong, wantFailure(tooMuch, v2.TooLarge, "max_memory"), next)
	}
	return errors.Join(wrong...)
}
