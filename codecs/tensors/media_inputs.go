package tensors

import (
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/convention"
	"github.com/ortserve/ortserve/codecs/internal/quote"
	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

// captionNames hold texts, for a model that embeds those beside images.
var captionNames = []string{"text_inputs", "text_input", "text", "texts"}

var imageNames = []string{"inputs", "image", "images"}

// mayBeInput is true of what a model of the task could read.
func mayBeInput(s *params.Scope, task string, input v2.Tensor) bool {
	return mayBeText(s, input) || codecs.MediumOf(task) == codecs.Audio && mayBeSamples(s, input)
}

func mayBeSamples(s *params.Scope, input v2.Tensor) bool {
	return (input.Datatype == v2.FP32 || input.Datatype == v2.FP64) && !takesArgument(s, input.Name) && !s.Refuses(input.Name)
}

// findInput is findText, but for speech it also finds samples.
func findInput(s *params.Scope, task string, inputs []v2.Tensor) (int, error) {
	index, err := findText(s, inputs)
	if samples := slices.IndexFunc(inputs, func(input v2.Tensor) bool { return mayBeSamples(s, input) }); err != nil && samples >= 0 && task == codecs.TaskSpeechRecognition {
		return samples, nil
	}
	return index, err
}

func readMedia(task string, s *params.Scope, req *v2.InferRequest) (*reader, error) {
	medium := codecs.MediumOf(task)
	index, err := findInput(s, task, req.Inputs)
	if err == nil && medium == codecs.Audio && mayBeSamples(s, req.Inputs[index]) {
		return readAround(s, req, []int{index}, (*reader).addSamples)
	}
	var indexes []int
	for i, input := range req.Inputs {
		if mayBeText(s, input) && (err == nil && i == index || medium == codecs.Image && holdsImagesOrCaptions(input)) {
			indexes = append(indexes, i)
		}
	}
	if indexes == nil || err != nil && len(indexes) == 1 {
		return nil, v2.Errorf(v2.Invalid, `this model takes %s files in one BYTES input, as they are or in base64, `+
			`such as {"name": "inputs", "shape": [1], "datatype": "BYTES", "data": ["BASE64"]}`, medium)
	}
	return readAround(s, req, indexes, func(r *reader, input v2.Tensor) error { return r.addFiles(input, medium) })
}

// holdsImagesOrCaptions is true of an input that must not pass for an unknown parameter beside another.
func holdsImagesOrCaptions(input v2.Tensor) bool {
	return slices.Contains(captionNames, input.Name) || slices.Contains(imageNames, input.Name) || input.Parameters["content_type"] == convention.Image
}

func (r *reader) addFiles(input v2.Tensor, medium codecs.Medium) error {
	place := "input " + quote.Value(input.Name)
	typed, err := r.typed(input)
	if err != nil {
		return err
	}
	if err := r.scope.CheckTextCount(typed.count, codecs.Field(place)); err != nil {
		return err
	}
	value, err := r.inputValue(typed)
	if err != nil {
		return err
	}
	_, isList := value.([]any)
	items := params.AsList(value)
	if input.Name == "args" && len(items) == 2 && r.scope.Allowlist["candidate_labels"] != nil {
		items = params.AsList(readPositional(params.Inputs{}, items, r))
	}
	r.Lone = r.Inputs == nil && (!isList || input.Name == "args")
	if files, ok := textsInOneArgument(input.Name, items); ok {
		items, r.Lone = files, false
	}
	parts := codecs.PartsOf(items...)
	if !slices.Contains(captionNames, input.Name) || typed.contentType == convention.Image {
		for i, item := range items {
			if parts[i], err = params.ReadFile(item, medium); err != nil {
				return v2.Errorf(v2.Invalid, "%s: element %d: %w", place, i, err)
			}
		}
	}
	r.Inputs = append(r.Inputs, parts...)
	return r.addAll(input.Parameters, "the parameters of "+place, 0)
}

// addSamples takes [samples], or [recordings, samples].
func (r *reader) addSamples(input v2.Tensor) error {
	place := "input " + quote.Value(input.Name)
	shape, err := input.ResolveShape()
	if err != nil {
		return err
	}
	if len(shape) == 2 && shape[1] == 1 { // MLServer's codec makes a column of a vector.
		shape = shape[:1]
	}
	if len(shape) == 0 || len(shape) > 2 || slices.Contains(shape, 0) {
		return v2.Errorf(v2.Invalid, "%s has shape %v; send [samples] or [recordings, samples], at %d samples a second", place, shape, params.SampleRate)
	}
	// Sound libraries give [samples, channels], whose every row would take a whole window.
	const mostChannels = 8
	if len(shape) == 2 && shape[1] <= mostChannels && shape[0] > shape[1] {
		return v2.Errorf(v2.Invalid, "%s has shape %v, which looks like [samples, channels]; send the mean of the channels, or a file", place, shape)
	}
	if r.Lone = len(shape) == 1; !r.Lone {
		if err := r.scope.CheckTextCount(int(shape[0]), codecs.Field(place)); err != nil {
			return err
		}
	}
	var samples []float32
	if input.Datatype == v2.FP32 {
		samples, err = v2.Values[float32](input)
	} else {
		var wide []float64
		wide, err = v2.Values[float64](input)
		samples = convertAll(wide, func(sample float64) float32 { return float32(sample) })
	}
	if err != nil {
		return err
	}
	for recording := range slices.Chunk(samples, int(shape[len(shape)-1])) {
		r.Inputs = append(r.Inputs, params.Recording(recording, params.SampleRate))
	}
	return r.addAll(input.Parameters, "the parameters of "+place, 0)
}
