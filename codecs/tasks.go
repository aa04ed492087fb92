package codecs

import "slices"

// The tasks that generate. All but the first are an encoder-decoder's.
const (
	TaskTextGeneration = "text-generation"
	TaskText2Text      = "text2text-generation"
	TaskSummarization  = "summarization"
	TaskTranslation    = "translation"
)

// The tasks that read a text in one pass, named as transformers names them or, where it
// has no pipeline, as Hugging Face's Hub and Endpoints do.
const (
	TaskFeatureExtraction      = "feature-extraction"
	TaskSentenceEmbeddings     = "sentence-embeddings"
	TaskSentenceSimilarity     = "sentence-similarity"
	TaskTextRanking            = "text-ranking"
	TaskTextClassification     = "text-classification"
	TaskZeroShotClassification = "zero-shot-classification"
	TaskTokenClassification    = "token-classification"
	TaskQuestionAnswering      = "question-answering"
	TaskFillMask               = "fill-mask"
)

// TaskCustom is the task of a model whose own code reads the whole request.
const TaskCustom = "custom"

// GenerativeTasks lists the tasks that generate.
func GenerativeTasks() []string {
	return []string{TaskTextGeneration, TaskText2Text, TaskSummarization, TaskTranslation}
}

// Generates reports whether a task is one of [GenerativeTasks].
func Generates(task string) bool { return slices.Contains(GenerativeTasks(), task) }

// TextKey is the member that holds the text in a result of the task's pipeline.
func TextKey(task string) string {
	switch task {
	case TaskSummarization:
		return "summary_text"
	case TaskTranslation:
		return "translation_text"
	default:
		return "generated_text"
	}
}
