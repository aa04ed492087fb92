package vision

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
	"github.com/ortserve/ortserve/codecs/resolve"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/pipeline"
	"github.com/ortserve/ortserve/runtimes/internal/encode/encoder"
	"github.com/ortserve/ortserve/runtimes/internal/encode/tasks"
	v2 "github.com/ortserve/ortserve/v2"
)

// Model is a loaded model of images. Files are decoded on the caller's goroutine, and never hold up a batch.
type Model struct {
	pipeline.Base
	pipeline *Pipeline
	// texts is nil unless the model has a tower for them.
	images, texts *encoder.Batcher
	function      tasks.ScoreFunction
	padding       int32
	maxQueue      int
}

// Counts implements [runtimes.Counter].
func (m *Model) Counts() runtimes.Counts { return m.WithFastPaths(m.images.Counts()) }

// TextInfo implements [codecs.TextModel].
func (m *Model) TextInfo() codecs.TextInfo {
	info := m.Base.TextInfo()
	if info.MaxConcurrent = m.maxQueue; m.pipeline.Text != nil {
		info.MaxInputTokens, info.MaxTotalTokens = m.pipeline.Text.Shape.Context, m.pipeline.Text.Shape.Context
	}
	return info
}

// Perceive implements [resolve.Perceiver].
func (m *Model) Perceive(ctx context.Context, call resolve.MediaCall) (*codecs.Result, error) {
	switch m.Task {
	case codecs.TaskImageClassification:
		return m.classify(ctx, call)
	case codecs.TaskZeroShotImageClassification:
		return m.match(ctx, call)
	default:
		return m.embed(ctx, call)
	}
}

// read gives each input's rows, of which a text's end with its tower's two constants. The reply
// will have so many values for each input, or else all those of its rows.
func (m *Model) read(ctx context.Context, inputs []codecs.Part, pools bool, replyValues int) ([][]float32, []codecs.Reading, error) {
	if err := m.images.CheckQueue(ctx, len(inputs)); err != nil {
		return nil, nil, err
	}
	// A value is held as a float, in its tensor, and as JSON.
	const valueCost = 64
	if err := v2.ChargeReply(ctx, int64(len(inputs))*int64(replyValues)*valueCost, "send fewer images or labels, or set pool"); err != nil {
		return nil, nil, err
	}
	var images, texts []encoder.Sequence
	readings := make([]codecs.Reading, len(inputs))
	for i, input := range inputs {
		var err error
		if text, isText := input.(codecs.Text); isText {
			var s encoder.Sequence
			s, readings[i].PromptTokens, err = m.caption(string(text))
			texts = append(texts, s)
		} else {
			var pixels []float32
			if pixels, err = m.pipeline.processor.Pixels(ctx, input.(codecs.File), m.TextInfo().Limits.MaxImagePixels); err == nil {
				images = append(images, m.pipeline.sequence(pixels, pools))
			}
		}
		if v2.KindOf(err) == v2.Invalid && err != nil {
			return nil, nil, codecs.Refuse("inputs", "element %d: %w", i, err)
		} else if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, nil, err
		}
	}
	seen, err := m.images.Run(ctx, images)
	var captioned [][]float32
	if err == nil && texts != nil {
		captioned, err = m.texts.Run(ctx, texts)
	}
	if err != nil {
		return nil, nil, err
	}
	rows := make([][]float32, len(inputs))
	for i, input := range inputs {
		if _, isText := input.(codecs.Text); isText {
			rows[i], captioned = captioned[0], captioned[1:]
		} else {
			rows[i], seen = seen[0], seen[1:]
		}
	}
	return rows, readings, nil
}

// sequence cuts [3, height, width] into the model's patches. Unless it pools, it wants every token's row.
func (p *Pipeline) sequence(pixels []float32, pools bool) encoder.Sequence {
	s := encoder.Sequence{IDs: make([]int32, p.Shape.Context)}
	if s.Types = s.IDs; pools {
		s.Wanted = []int32{0}
	}
	if p.Patch == 0 {
		s.Patches = make([]float32, len(pixels))
		for i, area := 0, len(pixels)/3; i < area; i++ {
			s.Patches[3*i], s.Patches[3*i+1], s.Patches[3*i+2] = pixels[i], pixels[area+i], pixels[2*area+i]
		}
		return s
	}
	size := p.processor.Size
	s.Patches = make([]float32, p.Leading*p.Shape.PatchValues, p.Shape.Context*p.Shape.PatchValues)
	for top := 0; top+p.Patch <= size.Y; top += p.Patch {
		for left := 0; left+p.Patch <= size.X; left += p.Patch {
			for line := range 3 * p.Patch {
				s.Patches = append(s.Patches, pixels[(line/p.Patch*size.Y+top+line%p.Patch)*size.X+left:][:p.Patch]...)
			}
		}
	}
	return s
}

func (m *Model) classify(ctx context.Context, call resolve.MediaCall) (*codecs.Result, error) {
	count := min(params.ValueOf[int](call.Parameters, "top_k"), len(m.pipeline.labels))
	rows, readings, err := m.read(ctx, call.Inputs, true, 4*count)
	if err != nil {
		return nil, err
	}
	function := cmp.Or(tasks.ScoreFunction(params.ValueOf[string](call.Parameters, "function_to_apply")), m.function)
	result := &codecs.Result{Readings: readings}
	for _, logits := range rows {
		result.Output = append(result.Output, tasks.Best(tasks.Apply(function, logits), m.pipeline.labels, count))
	}
	return result, nil
}

func (m *Model) match(ctx context.Context, call resolve.MediaCall) (*codecs.Result, error) {
	labels, template := params.ValueOf[[]string](call.Parameters, "candidate_labels"), params.ValueOf[string](call.Parameters, "hypothesis_template")
	hypotheses, longest := make([]encoder.Sequence, len(labels)), 0
	for i, label := range labels {
		var err error
		if hypotheses[i], _, err = m.caption(strings.Replace(template, "{}", label, 1)); err != nil {
			return nil, codecs.Refuse("candidate_labels", "label %d: %w", i, err)
		}
		longest = max(longest, len(label))
	}
	images, readings, err := m.read(ctx, call.Inputs, true, len(labels)*(4+longest/8))
	if err != nil {
		return nil, err
	}
	texts, err := m.texts.Run(ctx, hypotheses)
	if err != nil {
		return nil, err
	}
	function, width := tasks.ScoreSoftmax, m.Width
	if m.pipeline.Text.IsPadded {
		function = tasks.ScoreSigmoid
	}
	for _, vector := range slices.Concat(images, texts) {
		normalize(vector[:width])
	}
	result := &codecs.Result{Readings: readings}
	for _, image := range images {
		logits := make([]float32, len(labels))
		for i, text := range texts {
			logits[i] = float32(dot(image, text))*text[width] + text[width+1]
		}
		result.Output = append(result.Output, tasks.Best(tasks.Apply(function, logits), labels, len(labels)))
	}
	return result, nil
}

// embed nests each output as the pipeline does, in a batch of one.
func (m *Model) embed(ctx context.Context, call resolve.MediaCall) (*codecs.Result, error) {
	pools, tokens := params.ValueOf[bool](call.Parameters, "pool") || m.pipeline.Text != nil, m.pipeline.Shape.Context
	if pools {
		tokens = 1
	} else if params.ValueOf[bool](call.Parameters, "normalize") {
		call.Warn("%s scales only each image's one vector, and output has that only with %s", codecs.Field("normalize"), codecs.Field("pool"))
	}
	rows, readings, err := m.read(ctx, call.Inputs, pools, tokens*m.Width)
	if err != nil {
		return nil, err
	}
	result := &codecs.Result{Readings: readings}
	for _, states := range rows {
		vector := slices.Clone(states[:m.Width])
		if params.ValueOf[bool](call.Parameters, "normalize") {
			normalize(vector)
		}
		var output any = [][]float32{vector}
		if !pools {
			output = [][][]float32{slices.Collect(slices.Chunk(states, m.Width))}
		}
		result.Embeddings, result.Output = append(result.Embeddings, vector), append(result.Output, output)
	}
	return result, nil
}

func dot(a, b []float32) (sum float64) {
	for i, value := range a {
		sum += float64(value) * float64(b[i])
	}
	return sum
}

func normalize(vector []float32) {
	length := max(math.Sqrt(dot(vector, vector)), 1e-12)
	for i := range vector {
		vector[i] = float32(float64(vector[i]) / length)
	}
}
