package huggingface

import (
	"context"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/onnxpb"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
)

// pipeline is one way to serve a checkpoint: the graph that it needs, and the
// model around that graph.
type pipeline interface {
	// variant tells apart the graphs that one checkpoint can give.
	variant() string
	Convert(ctx context.Context, checkpoint *weights.Checkpoint, target graph.Target, dir string) error
	load(ctx context.Context, l *loader) (runtimes.Model, error)
}

// prebuilt is a pipeline that runs an ONNX export among the model's files. It
// needs no checkpoint, and is never asked to convert one.
type prebuilt interface {
	// prepare does the work of [runtimes.Preparer].
	prepare(ctx context.Context, host runtimes.Host, s *source, outputDir string) error
}

// taskAliases are other names for tasks, from transformers, KServe and the
// toolkit of Inference Endpoints.
var taskAliases = map[string]string{
	"auto":                    "",
	"sentiment-analysis":      codecs.TaskTextClassification,
	"sequence-classification": codecs.TaskTextClassification,
	"ner":                     codecs.TaskTokenClassification,
	"embeddings":              codecs.TaskSentenceEmbeddings,
	"text-embedding":          codecs.TaskSentenceEmbeddings,
	"sentence-ranking":        codecs.TaskTextRanking,
	"reranking":               codecs.TaskTextRanking,
	"rerank":                  codecs.TaskTextRanking,
}

// taskNamed is our own name for a task. It is empty for one that is to be inferred.
func taskNamed(task string) string {
	hyphenated := strings.ReplaceAll(task, "_", "-")
	if name, isAlias := taskAliases[hyphenated]; isAlias {
		return name
	}
	if encoderHeads[hyphenated] != "" {
		return hyphenated
	}
	return task
}

// choosePipeline infers the task from the model's files, unless it is given.
func choosePipeline(ctx context.Context, s *source, task string) (pipeline, error) {
	task = taskNamed(task)
	if able := s.encoderTasks(); len(able) > 0 {
		return newEncoding(ctx, s, task, able)
	}
	return chooseGeneration(ctx, s, task)
}

// chooseTarget also allows fp32 on CUDA, which only generation has no kernel for.
func (s *source) chooseTarget(dtype string, cuda bool) (graph.Target, error) {
	// A model that was trained in bf16 may have values that overflow fp16.
	if cuda && (dtype == "" || dtype == "auto") && s.storedType() == "bfloat16" && !ort.LacksBFloat16(s.device) {
		dtype = "bf16"
	}
	if _, encodes := s.pipeline.(*encoding); encodes && cuda && dtypes[strings.ToLower(dtype)] == onnxpb.DataType_FLOAT {
		return graph.Target{Float: onnxpb.DataType_FLOAT, CUDA: cuda}, nil
	}
	return chooseTarget(dtype, cuda)
}
