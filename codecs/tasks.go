package codecs

import "slices"

// The tasks of a [Generator]. All but the first are an encoder-decoder's.
const (
	TaskTextGeneration = "text-generation"
	TaskText2Text      = "text2text-generation"
	TaskSummarization  = "summarization"
	TaskTranslation    = "translation"
)

// The tasks of an [Encoder], named as transformers names them or, where it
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

var generative = []string{TaskTextGeneration, TaskText2Text, TaskSummarization, TaskTranslation}

// GenerativeTasks lists the tasks of a [Generator].
func GenerativeTasks() []string { return slices.Clone(generative) }
