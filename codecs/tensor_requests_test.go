package codecs_test

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs/resolve"
	v2 "github.com/ortserve/ortserve/v2"
)

func oneElement[T v2.Element](name string, value T) v2.Tensor {
	return v2.NewTensor(name, []int64{1}, []T{value})
}

func reshaped(input v2.Tensor, shape ...int64) v2.Tensor {
	input.Shape = shape
	return input
}

func retyped(input v2.Tensor, datatype v2.Datatype) v2.Tensor {
	input.Datatype = datatype
	return input
}

func TestEveryPlaceForParameters(t *testing.T) {
	const bundle = `{"max_new_tokens": 7}`
	addInput := func(input v2.Tensor) func(*v2.InferRequest) {
		return func(req *v2.InferRequest) { req.Inputs = append([]v2.Tensor{input}, req.Inputs...) }
	}
	for name, put := range map[string]func(*v2.InferRequest){
		"parameters":                     func(req *v2.InferRequest) { req.Parameters = kwargs(t, bundle) },
		"parameters.extra":               func(req *v2.InferRequest) { req.Parameters["extra"] = map[string]any(kwargs(t, bundle)) },
		"parameters.extra as text":       func(req *v2.InferRequest) { req.Parameters["extra"] = bundle },
		"inference_kwargs":               func(req *v2.InferRequest) { req.Fields = kwargs(t, `{"inference_kwargs": `+bundle+`}`) },
		"inference_kwargs in parameters": func(req *v2.InferRequest) { req.Parameters["inference_kwargs"] = bundle },
		"the text input's parameters":    func(req *v2.InferRequest) { req.Inputs[0].Parameters = kwargs(t, bundle) },
		"an input":                       addInput(oneElement("max_new_tokens", int64(7))),
		"a raw input":                    addInput(labelled(textInput("max_new_tokens", "7"), "raw")),
		"sampling_parameters":            addInput(textInput("sampling_parameters", `{"max_tokens": "7"}`)),
		"an hg_json bundle":              addInput(labelled(textInput("generate_kwargs", bundle), "hg_json")),
	} {
		t.Run(name, func(t *testing.T) {
			req := promptWith(t, `{}`)
			put(req)
			call, _ := accepted(t, resolve.Config{Strict: true}, req)
			assert.Equal(t, []string{"Hi"}, call.Texts)
			assert.Equal(t, 7, call.Options.MaxNewTokens)

			req.Parameters["max_completion_tokens"] = "7.0"
			accepted(t, resolve.Config{Strict: true}, req)
			req.Parameters["max_completion_tokens"] = int64(8)
			message := refusal(t, resolve.Config{}, req)
			assert.Contains(t, message, "_tokens is set twice")
			assert.Contains(t, message, "max_completion_tokens is 8 in parameters")
		})
	}
}

func TestParameterInputsOfEveryDatatype(t *testing.T) {
	const name = "temperature"
	for _, input := range []v2.Tensor{
		oneElement(name, uint8(2)), oneElement(name, uint16(2)), oneElement(name, uint32(2)), oneElement(name, uint64(2)),
		oneElement(name, int8(2)), oneElement(name, int16(2)), oneElement(name, int32(2)), oneElement(name, 2.0),
		retyped(oneElement(name, uint16(0x4000)), v2.FP16), retyped(oneElement(name, uint16(0x4000)), v2.BF16),
		reshaped(oneElement(name, float32(2)), 1, 1), reshaped(textInput(name, "2")),
		labelled(textInput(name, "2"), "hg_json"), labelled(oneElement(name, int64(2)), "raw"),
	} {
		call, _ := accepted(t, resolve.Config{}, promptWith(t, `{}`, input))
		assert.Equal(t, 2.0, call.Options.Temperature, input.Datatype)
	}

	call, _ := accepted(t, resolve.Config{Strict: true}, promptWith(t, `{"top_p": 0.7}`,
		oneElement("top_p", float32(0.7)), oneElement("echo", false), oneElement("stream", true), oneElement("seed", uint64(1<<63)),
		reshaped(textInput("stop", "a", "b"), 1), v2.NewTensor("eos_token_id", []int64{1, 2}, []int32{3, 4}), textInput("sampling_parameters", "")))
	o := call.Options
	assert.Equal(t, []any{0.7, false, uint64(1 << 63), []string{"a", "b"}, []int32{3, 4}}, []any{o.TopP, o.ReturnFullText, o.Seed, o.Stop, o.EOSTokenIDs})
}

func TestFindingTheTexts(t *testing.T) {
	two := textInput("anything", "a", "é")
	for name, inputs := range map[string][]v2.Tensor{
		"any name":           {two},
		"shape too small":    {reshaped(two, 1)},
		"shape unknown":      {reshaped(two, -1)},
		"a column":           {reshaped(two, 2, 1)},
		"beside stop":        {textInput("stop", "x"), two},
		"beside a number":    {oneElement("num_beams", int64(1)), two},
		"beside other BYTES": {textInput("note", "x"), textInput("prompt", "a", "é")},
		"hg_json":            {labelled(textInput("args", `["a", "\u00e9"]`), "hg_json")},
		"hg_jsonlist":        {labelled(textInput("args", `"a"`, `"é"`), "hg_jsonlist")},
		"a list in args":     {labelled(textInput("args", `["a", "é"]`), "hg_jsonlist")},
		"base64":             {labelled(textInput("args", "YQ==", "w6k="), "base64")},
		"two under raw":      {labelled(two, "raw")},
		"two under hg_json":  {labelled(textInput("args", `"a"`, `"é"`), "hg_json")},
		"np":                 {labelled(two, "np")},
		"np, packed":         {labelled(reshaped(textInput("args", "a\x00é"), 2, 1), "np")},
		"nplist, packed":     {labelled(reshaped(textInput("args", "a\x00é"), 2), "nplist")},
		"pd":                 {labelled(two, "pd")},
	} {
		call, _ := accepted(t, resolve.Config{}, &v2.InferRequest{Inputs: inputs, Parameters: v2.Parameters{"content_type": "hf"}})
		assert.Equal(t, []string{"a", "é"}, call.Texts, name)
	}

	// An input's content type that only a request can have yields to the request's.
	inputs := []v2.Tensor{labelled(textInput("args", "YQ==", "YQ==\n"), "hf")}
	call, _ := accepted(t, resolve.Config{}, &v2.InferRequest{Inputs: inputs, Parameters: v2.Parameters{"content_type": "base64"}})
	assert.Equal(t, []string{"a", "YQ==\n"}, call.Texts)

	call, _ = accepted(t, resolve.Config{}, promptWith(t, `{}`, labelled(textInput("stop", "a", "b"), "raw")))
	assert.Equal(t, []string{"a", "b"}, call.Options.Stop)
}

func TestBadTextInputs(t *testing.T) {
	text := textInput("text", "a")
	for want, inputs := range map[string][]v2.Tensor{
		"the request has no text":                      {oneElement("input_ids", int64(1)), textInput("stop", "x")},
		`input "text" has no texts`:                    {reshaped(textInput("text"), 1)},
		`input "args" has no texts`:                    {labelled(textInput("args", "[]"), "hg_json")},
		"has datatype INT64, but this model takes":     {oneElement("inputs", int64(1))},
		`element 1: "b\xff" is not valid UTF-8`:        {textInput("text", "a", "b\xff")},
		"the JSON is not valid UTF-8":                  {labelled(textInput("text", "\"\xff\""), "hg_json")},
		`stop: "\xff" is not valid UTF-8`:              {text, textInput("stop", "\xff")},
		"holds 2 elements, but its data has 1":         {reshaped(text, 2, 1)},
		"holds 3 elements, but its data has 1":         {text, reshaped(oneElement("top_k", int64(1)), 3)},
		"cannot be negative":                           {reshaped(text, -2)},
		"is cut off":                                   {{Name: "text", Datatype: v2.Bytes, Shape: []int64{1}, Data: []byte{9, 0, 0, 0}}},
		`inputs "a" and "b" could both be the text`:    {textInput("a", "x"), textInput("b", "y")},
		`inputs "text" and "args" could both be`:       {text, textInput("args", "y")},
		"1025 texts":                                   {textInput("text", make([]string, 1025)...)},
		"has content type pillow_image, but":           {labelled(text, "pillow_image")},
		"has content type hg_conversation, but":        {labelled(textInput("text", `{"new_user_input": "a"}`), "hg_conversation")},
		`"hf_json" (did you mean hg_json?)`:            {labelled(text, "hf_json")},
		"has 5000 texts":                               {labelled(reshaped(text, 5000), "np")},
		"has content type hg_json: element 0: ":        {labelled(text, "hg_json")},
		"must be a JSON string, not an object":         {labelled(textInput("text", `{"role": "user"}`), "hg_jsonlist")},
		"must be an integer of -1 or more, not [1, 2]": {text, v2.NewTensor("top_k", []int64{2}, []int64{1, 2})},
		"2000 elements, and a parameter may have":      {text, v2.NewTensor("eos_token_id", []int64{2000}, make([]int8, 2000))},
		`input "top_k" appears twice`:                  {text, textInput("top_k", "1"), textInput("top_k", "1")},
		"or its JSON text, not [1]":                    {text, textInput("extra", "[1]")},
		"line 1, column":                               {text, textInput("sampling_parameters", `{"top_k": 1,}`)},
		"holds more than 4096 values":                  {text, textInput("extra", `{"a": "\"", "b": [`+strings.Repeat("1,", 5000)+"1]}")},
		"more than 4096 values":                        {text, textInput("extra", `{"a": [`+strings.Repeat(`{"":[{"":[{}]}]},`, 1000)+"1]}")},
	} {
		assert.Contains(t, refusal(t, resolve.Config{}, &v2.InferRequest{Inputs: inputs}), want)
	}
}

func TestProtocolKeysAreNotReported(t *testing.T) {
	req := promptWith(t, `{"content_type": "str", "headers": {"a": "b"}, "binary_data_output": true, "timeout": 5, "priority": 1,
		"sequence_id": 0, "sequence_start": false, "sequence_end": false, "triton_enable_empty_final_response": true, "stream": false, "extra": null}`)
	req.Fields = v2.Parameters{"model_name": "smol"}
	req.Inputs[0].Parameters = v2.Parameters{"binary_data_size": int64(6), "content_type": nil}
	req.Outputs = []v2.RequestedOutput{{Name: "output", Parameters: v2.Parameters{"binary_data": true}}}
	_, reply := accepted(t, resolve.Config{Strict: true}, req)
	assert.Nil(t, reply.Parameters)
}

func TestStrayKeysAreReportedFromEveryPlace(t *testing.T) {
	stop := textInput("stop", "x")
	stop.Parameters = v2.Parameters{"on_input": true}
	req := promptWith(t, `{}`, stop, oneElement("num_beam_groups", int64(1)))
	req.Fields = kwargs(t, `{"max_new_tokens": 5, "user": "u", "inference_kwargs": {"in_kwargs": 1}}`)
	req.Inputs[0].Parameters = v2.Parameters{"on_text": true}
	req.Outputs = []v2.RequestedOutput{{Name: "output", Parameters: v2.Parameters{"classification": int64(2)}}}

	call, reply := accepted(t, resolve.Config{}, req)
	assert.Equal(t, 5, call.Options.MaxNewTokens)
	assert.Equal(t, "on_input,classification,user,in_kwargs,num_beam_groups,on_text", reply.Parameters["ignored_parameters"])

	req.Outputs[0].Parameters["max_new_tokens"] = int64(5)
	assert.Contains(t, refusal(t, resolve.Config{}, req), `misplaced parameter "max_new_tokens" (put it in the request's parameters)`)
}

// Any request is either a 400 or a call within range with a well-formed reply.
func FuzzGenerationRequest(f *testing.F) {
	f.Add(`{"max_new_tokens": "20", "extra": "{\"n\": 2, \"top_p\": 0.5}"}`, "Hi", "str", "stop", "BYTES", []byte("\x01\x00\x00\x00a"), int64(1))
	f.Add(`{"eos_token_id": [1, 2], "details": true, "seed": -1}`, `["a", "😀"]`, "hg_json", "temperature", "FP16", []byte{0, 0x3c}, int64(-1))
	f.Add(`{"truncate": 5, "max_time": 0.5, "colour": [[]]}`, "", "raw", "do_sample", "BOOL", []byte{2}, int64(1))
	var g scriptedGenerator
	model := g.model(f, resolve.Config{VocabSize: 100})
	f.Fuzz(func(t *testing.T, parameters, text, contentType, name, datatype string, data []byte, dim int64) {
		parsed, _ := v2.ParseJSON([]byte(parameters))
		req := &v2.InferRequest{Inputs: []v2.Tensor{
			textInput("text_inputs", text),
			{Name: name, Datatype: v2.Datatype(datatype), Shape: []int64{dim}, Data: data},
		}}
		req.Parameters = v2.Parameters{"content_type": contentType, "extra": parsed}
		reply, err := model.Infer(t.Context(), req)
		if err != nil {
			require.Equal(t, v2.Invalid, v2.KindOf(err), err)
			require.True(t, utf8.ValidString(err.Error()), err)
			return
		}
		o := g.call.Options
		require.NotEmpty(t, promptsOf(*g.call))
		require.True(t, o.NumReturnSequences >= 1 && o.NumReturnSequences <= 16 && o.MaxNewTokens >= 0 && o.TopK >= 0, o)
		require.True(t, o.TopP > 0 && o.TopP <= 1 && o.RepetitionPenalty > 0 && (o.Temperature > 0 || !o.DoSample), o)
		for _, element := range outputValues(t, reply)[0][1:] {
			require.True(t, json.Valid([]byte(element.(string))), element)
		}
	})
}
