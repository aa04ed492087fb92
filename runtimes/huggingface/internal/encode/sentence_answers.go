package encode

import (
	"context"
	"fmt"
	"math"

	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
)

// readLogitScore reads the module that scores a pair by a language model's next token.
func (m *sentenceModel) readLogitScore(object map[string]any) error {
	if err := checkClosed(logitScoreKeys, object); err != nil {
		return err
	}
	var answers []int32
	for _, key := range []string{"true_token_id", "false_token_id"} {
		if id, isWhole := object[key].(int64); isWhole && id >= 0 && id <= math.MaxInt32 {
			answers = append(answers, int32(id))
		} else if object[key] != nil || answers == nil {
			return fmt.Errorf("%s: %.60s is not a token's id", key, fmt.Sprint(object[key]))
		}
	}
	m.scoreBy(answers)
	return nil
}

// scoreByYesAndNo is the library's default for a language model.
func (m *sentenceModel) scoreByYesAndNo(ctx context.Context, s *source.Model) error {
	if err := s.ReadText(ctx); err != nil {
		return err
	}
	yes, hasYes := s.Tokenizer.TokenID("yes")
	no, hasNo := s.Tokenizer.TokenID("no")
	if !hasYes || !hasNo {
		return fmt.Errorf(`a language model ranks by its tokens "yes" and "no", and this tokenizer lacks one; `+
			"save it as a %s whose LogitScore module names others", crossEncoderClass)
	}
	m.scoreBy([]int32{yes, no})
	return nil
}

// scoreBy takes the first answer's logit, less that of any second.
func (m *sentenceModel) scoreBy(answers []int32) {
	m.answers, m.hasScores = answers, true
	if len(answers) == 2 {
		m.layers = []sentenceLayer{{"LogitScore", 2, 1, func(logits []float32) []float32 { return []float32{logits[0] - logits[1]} }}}
	}
}
