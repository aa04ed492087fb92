package huggingface

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/build/arch"
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/encode/encoder"
	"github.com/ortserve/ortserve/runtimes/internal/encode/tasks"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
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

// sentenceClasses has the class of sentence-transformers that a task follows.
var sentenceClasses = map[string]string{
	codecs.TaskSentenceEmbeddings: embedderClass,
	codecs.TaskSentenceSimilarity: embedderClass,
	codecs.TaskTextRanking:        crossEncoderClass,
}

// encoding is the pipeline of the models that read a text in one pass.
type encoding struct {
	// Encoder is nil for an export.
	*arch.Encoder
	task   string
	head   arch.Head
	labels []string
	// sentences is nil unless the task is one of [sentenceClasses].
	sentences *sentenceModel
}

func (p *encoding) pools() bool { return p.sentences != nil && p.sentences.pooling != nil }

// newEncoding builds the graph where it can, and otherwise takes an export.
func newEncoding(ctx context.Context, s *source, task string, able []string) (_ pipeline, err error) {
	var savedClass string
	// Other tasks need no file of sentence-transformers, which an offline cache may lack.
	if task == "" || sentenceClasses[task] != "" {
		if savedClass, err = s.savedClass(ctx); err != nil {
			return nil, err
		}
	}
	able = s.preferSavedTask(able, savedClass)
	if task = cmp.Or(task, able[0]); !slices.Contains(able, task) {
		return nil, fmt.Errorf("this model cannot do the task %q; use one of %s", task, strings.Join(able, ", "))
	}
	p := &encoding{task: task, head: encoderHeads[task]}
	if class := sentenceClasses[task]; class != "" {
		if p.sentences, err = readSentenceModel(ctx, s, class, savedClass); err != nil {
			return nil, err
		}
		if p.sentences.poolsOnly(tasks.PoolMean) {
			p.head = arch.HeadMean
		} else if p.pools() {
			p.head = arch.HeadStates
		}
	}
	if p.head == arch.HeadSequence || p.head == arch.HeadTokens {
		if p.labels, err = s.labels(); err != nil {
			return nil, fmt.Errorf("%s: %w", configFile, err)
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
		limit: p.limit(l, shape.Context),
	}
	if p.sentences != nil && p.sentences.lowerCase {
		base.tokenizer.LowercaseFirst()
	}
	model, width, err := p.wrap(base, l)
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
	l.logger.Info("sized the batcher", "task", p.task, "max_tokens", base.limit.tokens, "batch_tokens", options.BatchTokens)
	return model, err
}

// wrap gives the model the typed calls that its head can answer. width is that
// of the vectors in its replies.
func (p *encoding) wrap(base *encoderModel, l *loader) (model runtimes.Model, width int, err error) {
	switch {
	case p.task == codecs.TaskTextRanking:
		model, err = newRanker(base, l.source, p.sentences)
	case p.pools():
		m, err := newEmbedder(base, p.sentences)
		return m, m.dimensions, err
	case p.head == arch.HeadSequence:
		model, err = newClassifier(base, l.source, p.labels)
	case p.head == arch.HeadTokens:
		model = &tagger{base, p.labels}
	case p.head == arch.HeadSpans:
		model, err = newAnswerer(base, l.settings.mergesAnswers)
	case p.head == arch.HeadVocabulary:
		model, err = newMaskFiller(base)
	default:
		model = &featureExtractor{base}
	}
	return model, base.shape.Width, err
}
