// Package encode is the pipeline of the models that read a text in one pass: to
// embed, rank, classify, tag, answer or fill masks.
package encode

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/resolve"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/pipeline"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/build/arch"
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/encode/encoder"
	"github.com/ortserve/ortserve/runtimes/internal/encode/tasks"
	"github.com/ortserve/ortserve/runtimes/internal/fastpath"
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

// Pipeline encodes with a graph that we build.
type Pipeline struct {
	// Encoder is nil for an export.
	*arch.Encoder
	task   string
	head   arch.Head
	labels []string
	// answers are the tokens of [arch.HeadAnswers].
	answers []int32
	// sentences is nil unless the task is one of [sentenceClasses].
	sentences *sentenceModel
	// likeKServe is what [followsKServe] says.
	likeKServe bool
}

func (p *Pipeline) pools() bool { return p.sentences != nil && p.sentences.pooling != nil }

// IsTask reports whether name is a task of encoders.
func IsTask(name string) bool { return encoderHeads[name] != "" }

// Choose builds the graph where it can, and otherwise takes an export. able are
// the model's [Tasks].
func Choose(ctx context.Context, s *source.Model, task string, able []string) (_ pipeline.Pipeline, err error) {
	if task == "" && able[0] != codecs.TaskTextClassification && able[0] != codecs.TaskZeroShotClassification || sentenceClasses[task] != "" {
		// It decides the task, and how states become a vector or a score.
		if err := source.CheckListed(s.Spec.Files, source.ModulesFile); err != nil {
			return nil, err
		}
	}
	var savedClass string
	// Other tasks need no file of sentence-transformers, which an offline cache may lack.
	if task == "" || sentenceClasses[task] != "" {
		if savedClass, err = readSavedClass(ctx, s); err != nil {
			return nil, err
		}
	}
	able = preferSavedTask(s, able, savedClass)
	if task = cmp.Or(task, kserveTask(s, able[0]), able[0]); !slices.Contains(able, task) {
		return nil, fmt.Errorf("this model cannot do the task %q; use one of %s", task, strings.Join(able, ", "))
	}
	p := &Pipeline{task: task, head: encoderHeads[task], likeKServe: followsKServe(s, task)}
	if p.likeKServe {
		// That runtime knows nothing of sentence-transformers.
		savedClass, s.LowerCase = "", new(!s.Settings.KServe.KeepsCase)
	} else if s.Settings.KServe.NoSpecialTokens {
		return nil, fmt.Errorf("--disable-special-tokens does not apply to a model that follows its own files, as this one does for %s; "+
			"remove it, or pass --backend=huggingface for a task of that backend", task)
	}
	if class := sentenceClasses[task]; class != "" {
		if p.sentences, err = readSentenceModel(ctx, s, class, savedClass); err != nil {
			return nil, err
		}
		if p.likeKServe {
			p.sentences.pooling, p.sentences.messages = []tasks.Pooling{tasks.PoolMean}, nil
		}
		switch p.answers = p.sentences.answers; {
		case p.sentences.poolsOnly(tasks.PoolMean):
			p.head = arch.HeadMean
		case p.pools():
			p.head = arch.HeadStates
		case p.answers != nil:
			p.head = arch.HeadAnswers
		}
	}
	if p.head == arch.HeadSequence || p.head == arch.HeadTokens {
		if p.labels, err = ReadLabels(s); err != nil {
			return nil, fmt.Errorf("%s: %w", source.ConfigFile, err)
		}
	}

	built, err := arch.ReadEncoder(s.Config, p.head, len(p.labels), p.answers...)
	if p.head == arch.HeadAnswers && err != nil {
		// No export has that head.
		return nil, fmt.Errorf("%s: %w", source.ConfigFile, err)
	}
	if file := exportedGraph(s); file != "" && p.head != arch.HeadAnswers && s.TakesExport(ctx, err) {
		return exportedEncoding{p, file}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w; a model that ortserve does not build can run from an ONNX export%s", source.ConfigFile, err, s.ExportHint())
	}
	p.Encoder = built
	return p, nil
}

// Generates implements [pipeline.Pipeline].
func (*Pipeline) Generates() bool { return false }

// Variant implements [pipeline.Pipeline].
func (p *Pipeline) Variant() string {
	if p.answers != nil {
		return fmt.Sprint("encoder ", p.head, p.answers)
	}
	return "encoder " + string(p.head)
}

// Load implements [pipeline.Pipeline].
func (p *Pipeline) Load(ctx context.Context, l *pipeline.Loader) (runtimes.Model, error) {
	return p.serve(ctx, l, p.Shape, func(batching *encoder.Options) (encoder.Model, error) {
		dir, err := l.GraphDir(ctx)
		if err != nil {
			return nil, err
		}
		if l.FastPaths.Enabled()[string(fastpath.PackedAttention)] {
			// No padding is computed, so texts of any lengths may share a run.
			batching.PaddingTokens = batching.BatchTokens
		}
		options := l.SessionOptions()
		options.RefuseFallback = true
		session, err := ort.Open(filepath.Join(dir, graph.ModelFile), options)
		if err != nil {
			return nil, err
		}
		l.OnClose(session.Close)
		return encoder.Graph{Session: session, Shape: p.Shape}, nil
	})
}

// serve checks all that it can before it calls open, which may download the
// weights, and may change the batcher's options.
func (p *Pipeline) serve(ctx context.Context, l *pipeline.Loader, shape graph.EncoderShape, open func(*encoder.Options) (encoder.Model, error)) (runtimes.Model, error) {
	base := &Model{Base: l.Base(p.task), shape: shape, maxQueue: l.Host.MaxQueue, limit: p.limit(l, shape.Context)}
	if p.sentences != nil && p.sentences.lowerCase {
		base.Tokenizer.LowercaseFirst()
	}
	config := l.Config(p.task)
	if p.reportKServe(l.Source, l.Logger); p.likeKServe {
		base.noSpecialTokens, config = l.Source.Settings.KServe.NoSpecialTokens, truncating(config)
	} else if l.Source.Settings.AutoTruncate && p.task != codecs.TaskQuestionAnswering {
		config = truncating(config)
	}
	head, width, err := p.wrap(ctx, base, l)
	if err != nil {
		return nil, err
	}
	base.Head, base.Width = head, width
	if base.Pipeline, err = tasks.NewPipeline(p.task, head); err != nil {
		return nil, err
	}
	if base.TextModel, err = resolve.Encoding(base, config); err != nil {
		return nil, err
	}
	base.maxSequences = sequencesPerText * base.TextInfo().Limits.MaxTexts

	options := BatcherOptions(l)
	runner, err := open(&options)
	if err != nil {
		return nil, err
	}
	// The warm-up has a batcher of its own, so that no statistics count it.
	base.Batcher = encoder.NewBatcher(runner, options)
	err = base.warmUp(ctx)
	base.Batcher.Close()
	base.Batcher = encoder.NewBatcher(runner, options)
	l.OnClose(func() error { base.Batcher.Close(); return nil })
	l.Logger.Info("sized the batcher", "task", p.task, "max_tokens", base.limit.tokens, "batch_tokens", options.BatchTokens)
	return base, err
}

// BatcherOptions suit the load's device.
func BatcherOptions(l *pipeline.Loader) encoder.Options {
	options := encoder.Options{
		BatchTokens: batchTokensPerThread * max(l.Threads(), 2), MaxSequences: l.Source.Settings.MaxSequences, MaxQueue: l.Host.MaxQueue,
	}
	if l.Device.CUDA {
		options.BatchTokens = batchTokensCUDA
	}
	options.PaddingTokens = options.BatchTokens / paddingShare
	return options
}

// wrap gives the model the typed calls that its head can answer. width is that
// of the vectors in its replies.
func (p *Pipeline) wrap(ctx context.Context, base *Model, l *pipeline.Loader) (model any, width int, err error) {
	switch {
	case p.task == codecs.TaskTextRanking:
		model, err = newRanker(ctx, base, l, p.sentences)
	case p.pools():
		m, err := newEmbedder(ctx, base, l, p.sentences)
		if err != nil {
			return nil, 0, err
		}
		return m, m.dimensions, nil
	case p.head == arch.HeadSequence:
		model, err = newClassifier(base, l.Source, p.labels)
	case p.head == arch.HeadTokens:
		model = &tagger{base, p.labels}
	case p.head == arch.HeadSpans:
		model, err = newAnswerer(base, l.Source.Settings.MergesAnswers)
	case p.head == arch.HeadVocabulary:
		model, err = newMaskFiller(base)
	default:
		model = &featureExtractor{base}
	}
	return model, base.shape.Width, err
}
