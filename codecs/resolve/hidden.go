package resolve

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
)

// What a handler's preprocess writes is the server's secret, so no reply or error may repeat it.

// shownTexts gives, for each text that the model reads, one that the caller may see.
func shownTexts(read, sent []string) []string {
	isSent := map[string]bool{}
	for _, text := range sent {
		isSent[text] = true
	}
	shown := make([]string, len(read))
	for i, text := range read {
		switch {
		case isSent[text]:
			shown[i] = text
		case len(sent) == len(read), len(sent) == 1:
			// With any other count, nothing says which text it was made from.
			shown[i] = sent[i%len(sent)]
		}
	}
	return shown
}

// shownPairs is for [EncodeCall]'s Shown.
func (r *resolver) shownPairs(read []codecs.Pair, original *codecs.Request) []codecs.Pair {
	if original == nil {
		return read
	}
	sent, _ := params.InputsOf(r.Task).Read(original.Inputs) // A handler may take inputs that the task does not.
	firsts := shownTexts(convertAll(read, first), convertAll(sent, first))
	shown := make([]codecs.Pair, len(read))
	for i, text := range shownTexts(convertAll(read, second), convertAll(sent, second)) {
		shown[i] = codecs.Pair{First: firsts[i], Second: text}
	}
	return shown
}

// hidePrompts is for a request that has been through preprocess.
func hidePrompts(call *GenerateCall, req *codecs.Request) error {
	call.Options.HidesPrompt = true
	// Otherwise the time that a guess takes would tell whether a handler had written the same.
	call.Options.CacheSalt = fmt.Sprintf("%t %s", isRewritten(req), call.Options.CacheSalt)
	sent := convertAll(req.Original.Inputs, func(part codecs.Part) string {
		text, _ := part.(codecs.Text)
		return string(text)
	})
	switch shown := shownTexts(call.Texts, sent); {
	case call.Chat != nil && len(sent) == 1:
		call.Shown = sent
	case call.Chat != nil:
		call.Shown = []string{""}
	case slices.Equal(shown, call.Texts):
		return nil
	default:
		call.Shown = shown
	}
	for name, favoursPrompt := range map[string]bool{
		"repetition_penalty": call.Options.RepetitionPenalty < 1, "encoder_repetition_penalty": call.Options.EncoderRepetitionPenalty > 1,
	} {
		if err := refuseCopying(req, name); favoursPrompt && err != nil {
			return err
		}
	}
	return nil
}

func isRewritten(req *codecs.Request) bool {
	content := func(message any) any {
		members, _ := params.AsObject(message)
		return members["content"]
	}
	return !slices.EqualFunc(req.Inputs, req.Original.Inputs, func(a, b codecs.Part) bool { return reflect.DeepEqual(a, b) }) ||
		!slices.EqualFunc(convertAll(req.Messages, content), convertAll(req.Original.Messages, content), reflect.DeepEqual)
}

// refuseCopying is for a parameter whose value would spell out what a handler has
// added to the inputs. The handler and the model's defaults may set it.
func refuseCopying(req *codecs.Request, name string) error {
	if !slices.ContainsFunc(req.Sent[name], func(a codecs.Argument) bool { return a.Value != nil }) {
		return nil
	}
	return codecs.Refuse(name, "this value would show the text that the model's handler has written; leave it out")
}

// unquoted leaves out of a bad value's error any text that a handler has written.
func unquoted(err error, req *codecs.Request, s *params.Scope) error {
	bad, ok := errors.AsType[*codecs.FieldError](err)
	if !ok {
		return err
	}
	name := bad.Field
	isSent := func(a codecs.Argument) bool { return reflect.DeepEqual(a.Value, req.Parameters[name]) }
	switch req.Parameters[name].(type) {
	case string, []any, map[string]any:
		if p := s.Allowlist[name]; req.Original != nil && p != nil && !slices.ContainsFunc(req.Sent[name], isSent) {
			return codecs.Refuse(name, "the model's handler made a value that is too long, or is not %s", p.Expectation())
		}
	}
	return err
}
