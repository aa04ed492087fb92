package huggingface

import (
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
)

// partialFiles may hold only a part of a model, as a Hub cache does offline
// when another client filled it.
type partialFiles interface {
	// CheckListed fails if the model may have a file that List lacks.
	CheckListed(name string) error
}

// checkListed refuses a model unless each optional file that would change its
// answers is either at hand or known not to exist.
func (s *source) checkListed(spec runtimes.Spec) error {
	tokenizerHome := spec.Files
	if spec.Tokenizer != nil {
		tokenizerHome = spec.Tokenizer
	}
	if err := checkListed(tokenizerHome, "tokenizer_config.json"); err != nil {
		return err
	}
	able, task := s.encoderTasks(), taskNamed(spec.Task)
	switch {
	case len(able) == 0:
		return checkListed(spec.Files, generationConfigFile)
	case task == "" && able[0] != codecs.TaskTextClassification && able[0] != codecs.TaskZeroShotClassification,
		slices.Contains([]string{codecs.TaskSentenceEmbeddings, codecs.TaskSentenceSimilarity, codecs.TaskTextRanking}, task):
		// It decides the task, and how states become a vector or a score.
		return checkListed(spec.Files, modulesFile)
	}
	return nil
}

func checkListed(files runtimes.Files, name string) error {
	if partial, isPartial := files.(partialFiles); isPartial {
		return partial.CheckListed(name)
	}
	return nil
}
