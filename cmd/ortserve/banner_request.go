package main

import (
	"cmp"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/models"
	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

// maxSampleElements is about what fits in a line that a person would paste.
const maxSampleElements = 64

// sampleTexts are by the input's name.
var sampleTexts = map[string]string{
	"question": "Where did the mill stand?",
	"query":    "Where did the mill stand?",
	"context":  "The old mill stood by the river.",
}

// sampleRequest returns curl's arguments: an inference, by a generator if
// there is one, or else the metadata from which to write one.
func sampleRequest(base string, loaded []models.LoadedModel) string {
	route := func(model models.LoadedModel) string {
		return base + "/v2/models/" + strings.ReplaceAll(url.QueryEscape(model.Name), "+", "%20")
	}
	generators := slices.DeleteFunc(slices.Clone(loaded), func(model models.LoadedModel) bool { return !generatesText(model.Info.Outputs) })
	for _, model := range slices.Concat(generators, loaded) {
		if body, ok := sampleBody(model.Info); ok {
			return shellWord(route(model)+"/infer") + " -d " + shellWord(body)
		}
	}
	return shellWord(route(loaded[0]))
}

func generatesText(outputs []v2.TensorMetadata) bool {
	return slices.ContainsFunc(outputs, func(output v2.TensorMetadata) bool { return output.Name == "generated_text" })
}

func sampleBody(model runtimes.Info) (body string, ok bool) {
	var request struct {
		Inputs     []sampleTensor `json:"inputs"`
		Parameters v2.Parameters  `json:"parameters,omitempty"`
	}
	switch {
	case model.Task == codecs.TaskFillMask:
		// Its text needs the mask token, which only the tokenizer knows.
		return "", false
	case codecs.MediumOf(model.Task) != "":
		return "", false
	case model.Task == codecs.TaskZeroShotClassification:
		request.Parameters = v2.Parameters{"candidate_labels": []string{"history", "sport"}}
	case generatesText(model.Outputs):
		request.Parameters = v2.Parameters{"max_new_tokens": 20}
	}
	for _, input := range model.Inputs {
		if input.Optional {
			continue
		}
		tensor, ok := sampleOf(input)
		if !ok {
			return "", false
		}
		request.Inputs = append(request.Inputs, tensor)
	}
	text, err := json.Marshal(request)
	return string(text), err == nil && len(request.Inputs) > 0
}

type sampleTensor struct {
	Name     string      `json:"name"`
	Shape    []int64     `json:"shape"`
	Datatype v2.Datatype `json:"datatype"`
	Data     []any       `json:"data"`
}

func sampleOf(input v2.TensorMetadata) (tensor sampleTensor, fits bool) {
	// A model of images would refuse one pixel.
	if slices.Equal(input.Shape, []int64{-1, -1, -1, -1}) {
		return tensor, false
	}
	shape, elements := []int64{}, int64(1)
	for _, size := range input.Shape {
		if size < 0 {
			size = 1
		}
		if elements *= min(size, maxSampleElements+1); elements > maxSampleElements {
			return tensor, false
		}
		shape = append(shape, size)
	}
	var element any = 1
	switch input.Datatype {
	case v2.Bytes:
		element = cmp.Or(sampleTexts[input.Name], "The old mill stood")
	case v2.Bool:
		element = true
	}
	return sampleTensor{input.Name, shape, input.Datatype, slices.Repeat([]any{element}, int(elements))}, true
}

var plainWord = regexp.MustCompile(`^[\w:/.%-]+$`)

// shellWord quotes text, since a model's file chooses the names in it.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
