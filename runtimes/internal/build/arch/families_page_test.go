package arch

import (
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"image"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var updatePage = flag.Bool("update", false, "rewrite docs/reference/families.md")

const moduleRoot = "../../../../"

// familyNote is what the page says of a model_type that its code cannot.
type familyNote struct {
	covers string
	// real has, by the name of a test, the checkpoints that it compares with the reference libraries.
	real map[string][]string
}

const (
	realGenerators = "TestRealModelsGenerateWhatTransformersDoes"
	largeDecoders  = "TestLargeDecodersGenerateWhatTransformersDoes"
	longSearches   = "TestOtherFamiliesSearchAsTransformersDoes"
	realEncoders   = "TestRealEncodersMatchTheReference"
	realVision     = "TestRealImageModelsMatchTransformers"
	largeVision    = "TestLargeImageModelsMatchTransformers"
	largeEncoders  = "TestLargeEncodersMatchTheReference"
)

var familyNotes = map[string]familyNote{
	"bart": {"BART. Only `BartForSequenceClassification` classifies", map[string][]string{
		longSearches: {"facebook/bart-large-cnn"}, largeEncoders: {"facebook/bart-large-mnli"},
	}},
	"bert": {"BERT, MiniLM, E5 and BGE", map[string][]string{realEncoders: {
		"google-bert/bert-base-uncased", "sentence-transformers/all-MiniLM-L6-v2", "intfloat/e5-small-v2", "cross-encoder/ms-marco-MiniLM-L6-v2", "dslim/bert-base-NER",
	}}},
	"clip":       {covers: "CLIP, with its tower for texts"},
	"convnext":   {covers: "The first ConvNeXt"},
	"dinov2":     {"DINOv2, without registers", map[string][]string{realVision: {"facebook/dinov2-small"}}},
	"resnet":     {"ResNet, as transformers saves it and not timm", map[string][]string{realVision: {"microsoft/resnet-50"}}},
	"siglip":     {"SigLIP, with its tower for texts", map[string][]string{largeVision: {"google/siglip-base-patch16-224"}}},
	"vit":        {"ViT", map[string][]string{largeVision: {"google/vit-base-patch16-224"}}},
	"camembert":  {covers: "CamemBERT"},
	"deberta-v2": {covers: "DeBERTa-v3, and v2 without `conv_kernel_size`. A text ends at `max_position_embeddings`"},
	"distilbert": {"DistilBERT", map[string][]string{
		realEncoders: {"distilbert/distilbert-base-uncased-finetuned-sst-2-english", "distilbert/distilbert-base-cased-distilled-squad"},
	}},
	"gemma3":      {covers: "Multimodal Gemma 3. It serves text alone, and a request with an image is refused"},
	"gemma3_text": {covers: "Gemma 3 and EmbeddingGemma. It overflows fp16, which CUDA therefore refuses for it"},
	"gemma4":      {covers: "Multimodal Gemma 4. It serves text alone, and a request with an image or audio is refused"},
	"gemma4_text": {covers: "Gemma 4, with its embeddings for each layer, its shared keys and its [experts](models.md#mixtures-of-experts). CUDA refuses fp16 for it too"},
	"gpt2":        {"GPT-2 and distilgpt2", map[string][]string{realGenerators: {"distilbert/distilgpt2"}}},
	"granite":     {"The dense Granite models", map[string][]string{largeDecoders: {"ibm-granite/granite-3.3-2b-instruct"}}},
	"lfm2":        {covers: "The dense LFM2 and LFM2.5 models, which have recurrent state"},
	"llama": {"Llama 2 and 3, and SmolLM2. RoPE scaling may be `linear`, `dynamic`, `llama3`, `yarn` or `proportional`", map[string][]string{
		realGenerators: {"HuggingFaceTB/SmolLM2-135M-Instruct"}, "TestRealEncoderMadeOfADecoder": {"HuggingFaceTB/SmolLM2-135M-Instruct"},
	}},
	"ministral": {covers: "Mistral with a sliding window in only some layers"},
	"mistral":   {covers: "Mistral, with its sliding window"},
	"modernbert": {"ModernBERT. Its largest values come near what fp16 holds, so prefer bf16 on CUDA", map[string][]string{
		largeEncoders: {"answerdotai/ModernBERT-base"},
	}},
	"mpnet": {"MPNet", map[string][]string{largeEncoders: {"sentence-transformers/all-mpnet-base-v2"}}},
	"nomic_bert": {covers: "nomic-embed-text v1 and v1.5, as transformers' own code runs them, up to `max_position_embeddings`, which is 2,048 unless set. " +
		"Experts, and keys of Nomic's code that describe other arithmetic, are refused"},
	"phi3":             {covers: "Phi-3, Phi-3.5 and Phi-4. With LongRoPE, a reply that takes its sequence past `original_max_position_embeddings`, usually 4,096 tokens, pauses there while all of it is read anew, as in transformers. For the other tasks a text ends at that length"},
	"qwen2":            {covers: "Qwen2 and Qwen2.5"},
	"qwen3":            {covers: "The dense Qwen3 models, Qwen3-Embedding and Qwen3-Reranker"},
	"qwen3_moe":        {covers: "Qwen3 with [experts](models.md#mixtures-of-experts), such as Qwen3-30B-A3B and Qwen3-Coder"},
	"qwen3_5":          {covers: "Multimodal Qwen3.5. It serves text alone, and a request with an image is refused"},
	"qwen3_5_moe":      {covers: "Multimodal Qwen3.5 with experts, such as Qwen3.5-35B-A3B. It serves text alone, and a request with an image is refused"},
	"qwen3_5_moe_text": {covers: "Qwen3.5 with [experts](models.md#mixtures-of-experts), one of which every token has"},
	"qwen3_5_text":     {covers: "The dense Qwen3.5 models, which have recurrent state"},
	"roberta":          {"RoBERTa", map[string][]string{realEncoders: {"FacebookAI/roberta-base"}}},
	"smollm3":          {"SmolLM3", map[string][]string{largeDecoders: {"HuggingFaceTB/SmolLM3-3B"}}},
	"t5":               {"T5 and FLAN-T5", map[string][]string{longSearches: {"google-t5/t5-small"}, "TestARealModelSearchesAsTransformersDoes": {"google/flan-t5-small"}}},
	"whisper":          {"Whisper, with its English-only, turbo and distilled forms. It has no int4", map[string][]string{"TestRealWhisperGivesTransformersTokens": {"openai/whisper-tiny"}, "TestLargerWhisperGivesTransformersTokens": {"openai/whisper-base"}}},
	"xlm-roberta":      {"XLM-RoBERTa", map[string][]string{largeEncoders: {"FacebookAI/xlm-roberta-base"}}},
}

const familiesPage = `# Families

<!-- Generated: go test ./runtimes/internal/build/arch -run Page -update -->

ortserve builds the graph of each ~model_type~ below from the model's own [files](models.md#files). Any other needs an [ONNX export](models.md#onnx-exports).

Every family is compared with transformers on tiny random checkpoints. The last column names the real checkpoints that a test also compares, on the CPU. A family with none has run only random weights in the tests.

| ~model_type~ | Covers | Tasks | Real weights |
|---|---|---|---|
%s
A checkpoint does those of its family's tasks that it has a head for, and its files [say which is served](tasks.md#choosing-the-task).

| In the table | The tasks' names |
|---|---|
| generate | ~text-generation~ |
| text to text | ~text2text-generation~, ~summarization~, ~translation~, ~translation_xx_to_yy~ |
| embed | ~sentence-embeddings~, ~sentence-similarity~, ~feature-extraction~ |
| rank | ~text-ranking~ |
| classify | ~text-classification~, ~zero-shot-classification~ |
| tag | ~token-classification~ |
| answer | ~question-answering~ |
| fill masks | ~fill-mask~ |
| classify images | ~image-classification~ |
| embed images | ~image-feature-extraction~ |
| match images with texts | ~zero-shot-image-classification~ |
| transcribe | ~automatic-speech-recognition~ |
`

// tasksOf tries each use of a type, with the defaults of its config.json.
func tasksOf(modelType string) (tasks []string) {
	defaults := func() map[string]any { return map[string]any{"model_type": modelType} }
	if slices.Contains(VisionTypes(), modelType) {
		switch v, _ := ReadVision(defaults(), image.Pt(224, 224), 1); {
		case v.Classifies():
			return []string{"classify images"}
		case v.Text != nil:
			return []string{"embed images", "match images with texts"}
		default:
			return []string{"embed images"}
		}
	}
	switch model, _ := Read(defaults()); {
	case model == nil:
	case model.Shape.SourceFrames > 0:
		tasks = append(tasks, "transcribe")
	case model.Shape.SourceContext > 0:
		tasks = append(tasks, "text to text")
	default:
		tasks = append(tasks, "generate")
	}
	for _, use := range []struct {
		head  Head
		tasks string
	}{
		{HeadStates, "embed"}, {HeadSequence, "rank"}, {HeadAnswers, "rank"}, {HeadSequence, "classify"},
		{HeadTokens, "tag"}, {HeadSpans, "answer"}, {HeadVocabulary, "fill masks"},
	} {
		if _, err := ReadEncoder(defaults(), use.head, 1, 0); err == nil {
			tasks = append(tasks, use.tasks)
		}
	}
	return slices.Compact(tasks)
}

func TestThePageOfFamiliesIsCurrent(t *testing.T) {
	require.Equal(t, builtTypes(), slices.Sorted(maps.Keys(familyNotes)), "each model_type needs its entry in familyNotes")
	var rows strings.Builder
	for _, modelType := range builtTypes() {
		note, tasks, weights := familyNotes[modelType], tasksOf(modelType), "None"
		require.NotEmpty(t, tasks, modelType)
		if names := slices.Concat(slices.Collect(maps.Values(note.real))...); len(names) > 0 {
			slices.Sort(names)
			weights = "`" + strings.Join(slices.Compact(names), "`, `") + "`"
		}
		fmt.Fprintf(&rows, "| `%s` | %s | %s | %s |\n", modelType, note.covers, strings.Join(tasks, ", "), weights)
	}
	const path = moduleRoot + "docs/reference/families.md"
	want := fmt.Sprintf(strings.ReplaceAll(familiesPage, "~", "`"), rows.String())
	if *updatePage {
		require.NoError(t, os.WriteFile(path, []byte(want), 0o644))
	}
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, want, string(page), "run this test with -update")
}

func TestThePageClaimsOnlyRealWeightsThatATestRuns(t *testing.T) {
	files, err := filepath.Glob(moduleRoot + "cmd/ortserve/internal/e2e/*_test.go")
	require.NoError(t, err)
	literals := map[string][]string{}
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		require.NoError(t, err)
		for _, declaration := range file.Decls {
			if test, isFunction := declaration.(*ast.FuncDecl); isFunction {
				for node := range ast.Preorder(test) {
					if literal, isLiteral := node.(*ast.BasicLit); isLiteral {
						literals[test.Name.Name] = append(literals[test.Name.Name], literal.Value)
					}
				}
			}
		}
	}
	for modelType, note := range familyNotes {
		for test, checkpoints := range note.real {
			for _, checkpoint := range checkpoints {
				assert.Contains(t, literals[test], strconv.Quote(checkpoint), "%s: the end-to-end test %s does not name it", modelType, test)
			}
		}
	}
}
