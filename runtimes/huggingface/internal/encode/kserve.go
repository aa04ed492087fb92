package encode

import (
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/resolve"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/encode/tasks"
)

// kserveTasks go by the class alone, as KServe's Hugging Face runtime does.
var kserveTasks = map[string]string{
	"ForSequenceClassification": codecs.TaskTextClassification,
	"ForTokenClassification":    codecs.TaskTokenClassification,
	"ForMaskedLM":               codecs.TaskFillMask,
}

// kserveTask is the task that the runtime infers, or "" where that is ours.
func kserveTask(s *source.Model, ours string) string {
	for suffix, task := range kserveTasks {
		if strings.HasSuffix(className(s), suffix) && followsKServe(s, task) && !goesToVLLM(s, ours) {
			return task
		}
	}
	return ""
}

// goesToVLLM is true of the tasks that the runtime leaves to vLLM unless told otherwise.
func goesToVLLM(s *source.Model, task string) bool {
	return s.Settings.KServe.Backend == source.BackendAuto && sentenceClasses[task] != ""
}

// followsKServe says that the model reads texts as the runtime's own backend
// does, whatever its files say. vLLM follows the files, as we do.
func followsKServe(s *source.Model, task string) bool {
	backend := s.Settings.KServe.Backend
	isItsTask := task == codecs.TaskSentenceEmbeddings || slices.Contains(slices.Collect(maps.Values(kserveTasks)), task)
	return isItsTask && (backend == source.BackendHuggingFace || backend == source.BackendAuto) && !goesToVLLM(s, task)
}

// truncating makes it the default to cut a long text, unless the model's settings speak of that.
func truncating(config resolve.Config) resolve.Config {
	for _, name := range []string{"truncate", "truncation", "truncate_prompt_tokens", "max_length"} {
		if config.Settings[name] != nil {
			return config
		}
	}
	settings := map[string]any{"truncate": true}
	maps.Copy(settings, config.Settings)
	config.Settings = settings
	return config
}

// reportKServe says where --backend sets the model's own files aside, or might have.
func (p *Pipeline) reportKServe(s *source.Model, logger *slog.Logger) {
	switch {
	case p.likeKServe:
		logger.Info("reading texts as KServe's huggingface backend does, whatever the model's files say",
			"do_lower_case", *s.LowerCase, "ignores_modules", p.pools() && slices.Contains(s.Names, source.ModulesFile))
	case goesToVLLM(s, p.task) && p.task == codecs.TaskSentenceEmbeddings && (!p.sentences.poolsOnly(tasks.PoolMean) || len(p.sentences.layers) > 0):
		logger.Warn("embeddings follow the model's modules.json, as vLLM's do; if KServe served this model without vLLM, pass --backend=huggingface for its vectors")
	}
}
