package huggingface

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/arch"
	"github.com/ortserve/ortserve/runtimes/internal/encoder"
	"github.com/ortserve/ortserve/runtimes/internal/graph"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/tasks"
)

const (
	// On a CPU, a batch of this many tokens a thread runs at full speed, and a
	// larger one only keeps its first caller waiting.
	batchTokensPerThread = 256
	batchTokensCUDA      = 16384
	// A batch takes padding up to one part in so many. Past that, a second run is cheaper.
	paddingShare = 4
)

// encoderHeads has the head that each task needs.
var encoderHeads = map[string]arch.Head{
	codecs.TaskFeatureExtraction:      arch.HeadStates,
	codecs.TaskSentenceEmbeddings:     arch.HeadStates,
	codecs.TaskSentenceSimilarity:     arch.HeadStates,
	codecs.TaskTextRanking:            arch.HeadSequence,
	codecs.TaskTextClassification:     arch.HeadSequence,
	codecs.TaskZeroShotClassification: arch.HeadSequence,
	codecs.TaskTokenClassification:    arch.HeadTokens,
	codecs.TaskQuestionAnswering:      arch.HeadSpans,
	codecs.TaskFillMask:               arch.HeadVocabulary,
}

// encoding is the pipeline of the models that read a text in one pass.
type encoding struct {
	// Encoder is nil for an export.
	*arch.Encoder
	task   string
	head   arch.Head
	labels []string
	// sentences is nil unless the task makes one vector of a text.
	sentences *sentenceModules
}

// newEncoding builds the graph where it can, and otherwise takes an export.
func newEncoding(ctx context.Context, s *source, task string, able []string) (_ pipeline, err error) {
	if task = cmp.Or(task, able[0]); !slices.Contains(able, task) {
		return nil, fmt.Errorf("this model cannot do the task %q; use one of %s", task, strings.Join(able, ", "))
	}
	p := &encoding{task: task, head: encoderHeads[task]}
	if p.head == arch.HeadSequence || p.head == arch.HeadTokens {
		if p.labels, err = s.labels(); err != nil {
			return nil, fmt.Errorf("%s: %w", configFile, err)
		}
	}
	if task == codecs.TaskSentenceEmbeddings || task == codecs.TaskSentenceSimilarity {
		if p.sentences, err = readSentenceModules(ctx, s); err != nil {
			return nil, err
		}
		if p.sentences.isPlainMean() {
			p.head = arch.HeadMean
		}
	}

	built, err := arch.ReadEncoder(s.config, p.head, len(p.labels))
	if file := s.exportedGraph(); file != "" && s.takesExport(ctx, err) {
		return exportedEncoding{p, file}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w; a model that ortserve does not build can run from an ONNX export, as %s", configFile, err, exportedGraphs[0])
	}
	p.Encoder = built
	return p, nil
}

func (p *encoding) variant() string { return "encoder " + string(p.head) }

func (p *encoding) load(ctx context.Context, l *loader) (runtimes.Model, error) {
	return p.serve(ctx, l, p.Shape, func(*encoder.Options) (encoder.Model, error) {
		dir, err := l.graphDir(ctx)
		if err != nil {
			return nil, err
		}
		options := l.sessionOptions()
		options.RefuseFallback = true
		session, err := ort.Open(filepath.Join(dir, graph.ModelFile), options)
		if err != nil {
			return nil, err
		}
		l.onClose(session.Close)
		return encoder.Graph{Session: session, Shape: p.Shape}, nil
	})
}

// serve checks all that it can before it calls open, which may download the
// weights, and may narrow the batcher's options.
func (p *encoding) serve(ctx context.Context, l *loader, shape graph.EncoderShape, open func(*encoder.Options) (encoder.Model, error)) (runtimes.Model, error) {
	base := &encoderModel{
		resources: l.resources, tokenizer: l.source.tokenizer, task: p.task, device: l.device, shape: shape,
		source: l.source.files.String(), maxQueue: l.host.MaxQueue, maxTextBytes: l.settings.MaxTextBytes,
		limit: min(shape.Context, cmp.Or(l.settings.MaxContext, math.MaxInt)),
	}
	configured, width := l.source.tokenizer.ModelMaxLength(), shape.Width
	if p.sentences != nil {
		var err error
		if width, err = p.sentences.outputWidth(shape.Width); err != nil {
			return nil, err
		}
		configured = cmp.Or(p.sentences.maxTokens, configured)
	}
	base.limit = min(base.limit, cmp.Or(configured, math.MaxInt))

	model, err := p.wrap(base, l, width)
	if err != nil {
		return nil, err
	}
	if base.pipeline, err = tasks.Pipeline(p.task, model); err != nil {
		return nil, err
	}
	base.codec, err = codecs.NewEncoderCodec(codecs.EncoderConfig{
		Task: p.task, Settings: l.settings.generation, Strict: l.settings.strict, Width: width, Limits: l.settings.Limits,
	})
	if err != nil {
		return nil, err
	}
	base.maxSequences = sequencesPerText * base.codec.TextInfo().Limits.MaxTexts

	options := encoder.Options{
		BatchTokens: batchTokensPerThread * max(l.threads(), 2), MaxSequences: l.settings.MaxSequences, MaxQueue: l.host.MaxQueue,
	}
	if l.device.CUDA {
		options.BatchTokens = batchTokensCUDA
	}
	options.PaddingTokens = options.BatchTokens / paddingShare
	runner, err := open(&options)
	if err != nil {
		return nil, err
	}
	// The warm-up has a batcher of its own, so that no statistics count it.
	base.batcher = encoder.NewBatcher(runner, options)
	err = base.warmUp(ctx)
	base.batcher.Close()
	base.batcher = encoder.NewBatcher(runner, options)
	l.onClose(func() error { base.batcher.Close(); return nil })
	l.logger.Info("sized the batcher", "task", p.task, "max_tokens", base.limit, "batch_tokens", options.BatchTokens)
	return model, err
}

// wrap gives the model the typed calls that its head can answer.
func (p *encoding) wrap(base *encoderModel, l *loader, width int) (runtimes.Model, error) {
	switch {
	case p.sentences != nil:
		return &embedder{base, p.sentences, width}, nil
	case p.head == arch.HeadSequence:
		return newClassifier(base, l, p.labels)
	case p.head == arch.HeadTokens:
		return &tagger{base, p.labels}, nil
	case p.head == arch.HeadSpans:
		return &answerer{base, l.settings.mergesAnswers}, nil
	case p.head == arch.HeadVocabulary:
		return newMaskFiller(base)
	default:
		return &featureExtractor{base}, nil
	}
}
