package huggingface

import (
	"context"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/encode"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/generate"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/pipeline"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/speech"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/vision"
)

// taskAliases are other names for tasks, from transformers, KServe, vLLM and the
// toolkit of Inference Endpoints.
var taskAliases = map[string]string{
	"auto":                    "",
	"sentiment-analysis":      codecs.TaskTextClassification,
	"sequence-classification": codecs.TaskTextClassification,
	"classify":                codecs.TaskTextClassification,
	"embed":                   codecs.TaskSentenceEmbeddings,
	"score":                   codecs.TaskTextRanking,
	"generate":                "",
	"ner":                     codecs.TaskTokenClassification,
	"embeddings":              codecs.TaskSentenceEmbeddings,
	"text-embedding":          codecs.TaskSentenceEmbeddings,
	"sentence-ranking":        codecs.TaskTextRanking,
	"reranking":               codecs.TaskTextRanking,
	"transcription":           codecs.TaskSpeechRecognition,
	"rerank":                  codecs.TaskTextRanking,
}

// taskNamed is our own name for a task. It is empty for one that is to be inferred.
func taskNamed(task string) string {
	hyphenated := strings.ReplaceAll(task, "_", "-")
	if name, isAlias := taskAliases[hyphenated]; isAlias {
		return name
	}
	if encode.IsTask(hyphenated) || codecs.Generates(hyphenated) || codecs.MediumOf(hyphenated) != "" {
		return hyphenated
	}
	return task
}

// choosePipeline reads the rest of the model's small files too. It infers the
// task from them, unless the task is given.
func choosePipeline(ctx context.Context, s *source.Model) (p pipeline.Pipeline, err error) {
	task := taskNamed(s.Spec.Task)
	if vision.Suits(s) {
		return vision.Choose(ctx, s, task)
	}
	if speech.Suits(s) {
		return speech.Choose(ctx, s, task)
	}
	if able := encode.Tasks(s, task); len(able) > 0 {
		p, err = encode.Choose(ctx, s, task, able)
	} else {
		p, err = generate.Choose(ctx, s, task)
	}
	if err != nil {
		return nil, err
	}
	if _, isPrebuilt := p.(pipeline.Prebuilt); isPrebuilt {
		err = s.CheckExport()
	} else {
		err = s.FindShards(ctx)
	}
	if err != nil {
		return nil, err
	}
	return p, s.ReadText(ctx)
}
