package encode

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/pipeline"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/build/arch"
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/encode/encoder"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
	"github.com/ortserve/ortserve/runtimes/onnx"
	v2 "github.com/ortserve/ortserve/v2"
)

// exportedGraphs are where Optimum and transformers.js put an encoder.
var exportedGraphs = []string{"model.onnx", "onnx/model.onnx"}

// offsetPositions lists the model types whose first two positions are not for text.
var offsetPositions = []string{"camembert", "data2vec-text", "esm", "longformer", "mpnet", "roberta", "xlm-roberta", "xlm-roberta-xl"}

// exportedGraph is empty if the model has none.
func exportedGraph(s *source.Model) string {
	if s.Settings.File != "" {
		return s.Settings.File
	}
	for _, name := range exportedGraphs {
		if slices.Contains(s.Names, name) {
			return name
		}
	}
	return ""
}

// IsTensorExport tells an ONNX graph that comes with no tokenizer, such as an
// image model's. That is the onnx runtime's to serve.
func IsTensorExport(files []string) bool {
	has := func(name string) bool { return name != source.ConfigFile && slices.Contains(files, name) }
	return slices.ContainsFunc(exportedGraphs, has) && !slices.ContainsFunc(tokenizer.FileNames(), has)
}

// exportedEncoding runs an export on the onnx runtime, which checks the graph,
// keeps its external data safe and charges its memory.
type exportedEncoding struct {
	*Pipeline
	file string
}

func (p exportedEncoding) spec(s *source.Model) runtimes.Spec {
	return runtimes.Spec{Name: s.Files.String(), Files: s.Files, File: p.file}
}

func (p exportedEncoding) Prepare(ctx context.Context, host runtimes.Host, s *source.Model, outputDir string) error {
	if err := onnx.New(host).(runtimes.Preparer).Prepare(ctx, p.spec(s), outputDir); err != nil || outputDir == "" {
		return err
	}
	return s.CopyUsed(ctx, outputDir)
}

func (p exportedEncoding) Load(ctx context.Context, l *pipeline.Loader) (runtimes.Model, error) {
	shape, layout := p.describe(l.Source)
	if shape.Width < 1 || shape.Context < 1 {
		return nil, fmt.Errorf("%s needs hidden_size, vocab_size and max_position_embeddings to run %s", source.ConfigFile, p.file)
	}
	return p.serve(ctx, l, shape, func(options *encoder.Options) (encoder.Model, error) {
		spec := p.spec(l.Source)
		spec.Device = l.Device.String()
		providerOptions := map[string]any{}
		for key, option := range l.Source.Settings.ProviderOptions {
			providerOptions[key] = option
		}
		spec.Extra = v2.Parameters{"provider_options": providerOptions}
		if l.Source.Settings.Threads > 0 {
			spec.Extra["threads"] = l.Source.Settings.Threads
		}
		model, err := onnx.New(l.Host).Load(ctx, spec)
		if err != nil {
			return nil, err
		}
		l.OnClose(model.Close)
		l.WeightBytes = model.Info().WeightBytes
		l.Logger.Info("running the model's own ONNX export, in the types it was exported with", "file", p.file)

		// An export pays for padding in every layer, not only in attention.
		options.PaddingTokens /= 4
		if quantized, err := p.quantizesDynamically(ctx, l.Source); err != nil {
			return nil, err
		} else if quantized {
			l.Logger.Warn("texts run one by one, because the export takes its quantization scales from the whole batch", "file", p.file)
			options.MaxSequences = 1
		}
		export, err := encoder.NewExport(model, layout)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", p.file, err)
		}
		return export, nil
	})
}

func (p exportedEncoding) describe(s *source.Model) (graph.EncoderShape, encoder.ExportLayout) {
	shape := graph.EncoderShape{
		Vocabulary: s.Number(s.Tokenizer.VocabSize(), "vocab_size"),
		TokenTypes: s.Number(2, "type_vocab_size"),
		Context:    s.Number(s.Tokenizer.ModelMaxLength(), "max_position_embeddings", "n_positions"),
		Mean:       p.head == arch.HeadMean,
	}
	if modelType, _ := s.Config["model_type"].(string); slices.Contains(offsetPositions, modelType) {
		shape.Context -= 2
	}
	outputs := [][]string{{"logits"}}
	switch p.head {
	case arch.HeadSequence, arch.HeadTokens:
		shape.Width = len(p.labels)
	case arch.HeadSpans:
		shape.Width, outputs = 2, [][]string{{"start_logits"}, {"end_logits"}}
	case arch.HeadVocabulary:
		shape.Width = shape.Vocabulary
	default:
		shape.Width, outputs = s.Number(0, "hidden_size", "dim", "d_model", "n_embd"), [][]string{{"last_hidden_state", "token_embeddings"}}
	}
	padding, _ := s.Tokenizer.Pad()
	return shape, encoder.ExportLayout{
		Outputs: outputs, PerSequence: p.head == arch.HeadSequence, Width: shape.Width, Mean: shape.Mean, Padding: padding,
	}
}

// quantizesDynamically looks for the operators through which texts in one batch
// would change each other's results.
func (p exportedEncoding) quantizesDynamically(ctx context.Context, s *source.Model) (bool, error) {
	path, err := s.Files.Fetch(ctx, p.file)
	if err != nil {
		return false, err
	}
	data, err := os.ReadFile(path)
	return bytes.Contains(data, []byte("DynamicQuantize")) || bytes.Contains(data, []byte("QAttention")), err
}
