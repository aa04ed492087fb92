package encode

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/build/arch"
	"github.com/ortserve/ortserve/runtimes/internal/encode/tasks"
)

// maxLabels is far past any real head, so that a corrupt config fails by name.
const maxLabels = 1 << 20

// stateTasks need no head, so any encoder can do them.
var stateTasks = []string{codecs.TaskFeatureExtraction, codecs.TaskSentenceEmbeddings, codecs.TaskSentenceSimilarity}

// Tasks lists what an encoder's files allow, with the inferred task
// first. It is empty for a model that is to generate. asked may be empty.
func Tasks(s *source.Model, asked string) []string {
	modelType, _ := s.Config["model_type"].(string)
	class := className(s)
	has := func(suffixes ...string) bool {
		return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(class, suffix) })
	}
	hasDecoder := s.Config["is_encoder_decoder"] == true || modelType == "bart"
	hasModules := slices.Contains(s.Names, source.ModulesFile)
	if !hasDecoder && (has("ForCausalLM") || class == "" && arch.Generates(modelType)) {
		// A language model generates, unless sentence-transformers saved it or it is told otherwise.
		if codecs.Generates(asked) || !hasModules && !IsTask(asked) {
			return nil
		}
		return []string{
			codecs.TaskSentenceEmbeddings, codecs.TaskSentenceSimilarity, codecs.TaskFeatureExtraction, codecs.TaskTextRanking, codecs.TaskTextGeneration,
		}
	}
	isEncoder := !hasDecoder && !has("LMHeadModel", "ForConditionalGeneration") &&
		(slices.Contains(arch.EncoderTypes(), modelType) || class != "" && exportedGraph(s) != "")

	var inferred []string
	if hasModules {
		inferred = []string{codecs.TaskSentenceEmbeddings}
	}
	switch {
	case has("ForSequenceClassification"):
		inferred = sequenceTasks(s)
	case has("ForTokenClassification"):
		inferred = append(inferred, codecs.TaskTokenClassification)
	case has("ForQuestionAnswering"):
		inferred = append(inferred, codecs.TaskQuestionAnswering)
	case has("ForMaskedLM"), has("ForPreTraining") && isEncoder:
		inferred = append(inferred, codecs.TaskFillMask)
	case class == "" && isEncoder:
		// Only the weights can tell which head there is.
		inferred = slices.Concat(inferred, stateTasks, sequenceTasks(s),
			[]string{codecs.TaskTokenClassification, codecs.TaskQuestionAnswering, codecs.TaskFillMask})
	case inferred == nil && !isEncoder:
		return nil
	}
	if !hasDecoder {
		inferred = append(inferred, stateTasks...)
	}
	var able []string
	for _, task := range inferred {
		if !slices.Contains(able, task) {
			able = append(able, task)
		}
	}
	return able
}

// preferSavedTask puts ranking first for a CrossEncoder, unless its head has several labels.
func preferSavedTask(s *source.Model, able []string, savedClass string) []string {
	hasSeveralLabels := strings.HasSuffix(className(s), "ForSequenceClassification") && !slices.Contains(able, codecs.TaskTextRanking)
	if savedClass != crossEncoderClass || hasSeveralLabels {
		return able
	}
	return slices.Insert(slices.DeleteFunc(able, func(task string) bool { return task == codecs.TaskTextRanking }), 0, codecs.TaskTextRanking)
}

func className(s *source.Model) string {
	if classes, _ := s.Config["architectures"].([]any); len(classes) > 0 {
		return fmt.Sprint(classes[0])
	}
	return ""
}

func isLanguageModel(s *source.Model) bool { return strings.HasSuffix(className(s), "ForCausalLM") }

// sequenceTasks takes one unnamed label for a cross-encoder, and a label for
// entailment for a zero-shot model.
func sequenceTasks(s *source.Model) []string {
	labels, _ := ReadLabels(s)
	switch {
	case len(labels) == 1 && (rankActivation(s) != "" || labels[0] == "LABEL_0" && s.Config["problem_type"] == nil):
		return []string{codecs.TaskTextRanking, codecs.TaskTextClassification}
	case len(labels) == 1:
		return []string{codecs.TaskTextClassification, codecs.TaskTextRanking}
	case s.Settings.EntailmentLabel != "" || entailmentLabel(s, labels) >= 0:
		return []string{codecs.TaskZeroShotClassification, codecs.TaskTextClassification}
	default:
		return []string{codecs.TaskTextClassification, codecs.TaskZeroShotClassification}
	}
}

// ReadLabels are the head's names, by id.
func ReadLabels(s *source.Model) ([]string, error) {
	names, _ := s.Config["id2label"].(map[string]any)
	count := len(names)
	if count == 0 && s.Config["model_type"] == "bart" {
		count = s.Number(3, "num_labels")
	} else if count == 0 {
		count = s.Number(2, "num_labels")
	}
	if count < 1 || count > maxLabels {
		return nil, fmt.Errorf("num_labels: %d is not from 1 to %d", count, maxLabels)
	}
	labels := make([]string, count)
	for id := range labels {
		name, named := names[strconv.Itoa(id)]
		switch {
		case named:
			labels[id] = fmt.Sprint(name)
		case len(names) == 0:
			labels[id] = "LABEL_" + strconv.Itoa(id)
		default:
			return nil, fmt.Errorf("id2label: it has %d labels, but none for id %d", count, id)
		}
	}
	return labels, nil
}

// entailmentLabel is -1 if no label is named so, or as the settings say.
func entailmentLabel(s *source.Model, labels []string) int {
	if s.Settings.EntailmentLabel != "" {
		return slices.Index(labels, s.Settings.EntailmentLabel)
	}
	isEntailment := func(label string) bool { return strings.HasPrefix(strings.ToLower(label), "entail") }
	ids, _ := s.Config["label2id"].(map[string]any)
	for _, label := range slices.Sorted(maps.Keys(ids)) {
		if id, ok := ids[label].(int64); ok && isEntailment(label) && id >= 0 && id < int64(len(labels)) {
			return int(id)
		}
	}
	return slices.IndexFunc(labels, isEntailment)
}

// ClassifyFunction is the default of transformers' text-classification pipeline.
func ClassifyFunction(s *source.Model, labels int) tasks.ScoreFunction {
	problem, _ := s.Config["problem_type"].(string)
	return tasks.DefaultFunction(problem, labels)
}

// rankActivation is the torch class that an older CrossEncoder left in config.json, if any.
func rankActivation(s *source.Model) string {
	saved, _ := s.Config["sentence_transformers"].(map[string]any)
	class, isSaved := saved["activation_fn"].(string)
	if !isSaved {
		class, _ = s.Config["sbert_ce_default_activation_function"].(string)
	}
	return class
}
