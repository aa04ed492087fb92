package tokenizer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"
)

// vocabulary maps a model's tokens to ids and back. Ids may have gaps.
type vocabulary struct {
	ids    map[string]int32
	tokens []string
}

// maxTokenID keeps a damaged file from sizing the table of tokens.
const maxTokenID = 1<<22 - 1

func newVocabulary(capacity int) *vocabulary {
	capacity = min(capacity, maxTokenID)
	return &vocabulary{ids: make(map[string]int32, capacity), tokens: make([]string, 0, capacity)}
}

func (v *vocabulary) add(token string, id int) error {
	if id < 0 || id > maxTokenID {
		return fmt.Errorf("token %q has id %d, outside 0 to %d", token, id, maxTokenID)
	}
	if !utf8.ValidString(token) {
		return fmt.Errorf("token %q is not UTF-8", token)
	}
	if missing := id + 1 - len(v.tokens); missing > 0 {
		v.tokens = append(v.tokens, make([]string, missing)...)
	}
	v.ids[token], v.tokens[id] = int32(id), token
	return nil
}

func (v *vocabulary) id(token string) int32 {
	if id, ok := v.ids[token]; ok {
		return id
	}
	return noToken
}

func (v *vocabulary) token(id int32) (string, bool) {
	if id < 0 || int(id) >= len(v.tokens) {
		return "", false
	}
	return v.tokens[id], v.tokens[id] != "" || v.id("") == id
}

// scanner walks JSON that is known to be valid. Vocabularies and merges are
// nearly all of a file, and encoding/json is several times slower on them.
type scanner struct{ rest []byte }

// peek returns the next byte that is not a space or a separator, or 0.
func (s *scanner) peek() byte {
	for ; len(s.rest) > 0; s.rest = s.rest[1:] {
		if b := s.rest[0]; b > ' ' && b != ',' && b != ':' {
			return b
		}
	}
	return 0
}

func (s *scanner) accept(delimiter byte) bool {
	if s.peek() != delimiter {
		return false
	}
	s.rest = s.rest[1:]
	return true
}

func (s *scanner) text() (text string, ok bool) {
	if s.peek() != '"' {
		return "", false
	}
	end, escaped := 1, false
	for ; s.rest[end] != '"'; end++ {
		if s.rest[end] == '\\' {
			end, escaped = end+1, true
		}
	}
	quoted := s.rest[:end+1]
	s.rest = s.rest[end+1:]
	if !escaped {
		return string(quoted[1:end]), true
	}
	var unquoted string
	err := json.Unmarshal(quoted, &unquoted)
	return unquoted, err == nil
}

func (s *scanner) number() []byte {
	s.peek()
	rest := bytes.TrimLeft(s.rest, "0123456789+-.eE")
	digits := s.rest[:len(s.rest)-len(rest)]
	s.rest = rest
	return digits
}

// parseVocabulary reads {"token": id, ...}.
func parseVocabulary(valid []byte) (*vocabulary, error) {
	s := scanner{valid}
	if !s.accept('{') {
		return nil, errors.New("vocab must map tokens to ids")
	}
	v := newVocabulary(bytes.Count(valid, []byte(`":`)))
	for !s.accept('}') {
		token, _ := s.text()
		id, err := strconv.Atoi(string(s.number()))
		if err != nil {
			return nil, fmt.Errorf("the id of token %q is not a whole number", token)
		}
		if err := v.add(token, id); err != nil {
			return nil, err
		}
	}
	return v, nil
}

// parseScoredVocabulary reads [["token", score], ...].
func parseScoredVocabulary(valid []byte, exact bool) (*vocabulary, []float64, error) {
	s := scanner{valid}
	if !s.accept('[') {
		return nil, nil, errors.New("vocab must list tokens and scores")
	}
	v := newVocabulary(bytes.Count(valid, []byte(`],`)) + 1)
	scores := make([]float64, 0, cap(v.tokens))
	for !s.accept(']') {
		opened := s.accept('[')
		token, isText := s.text()
		score, err := parseScore(string(s.number()), exact)
		if !opened || !isText || err != nil || !s.accept(']') {
			return nil, nil, fmt.Errorf("vocab entry %d is not a token and a score", len(scores))
		}
		if err := v.add(token, len(scores)); err != nil {
			return nil, nil, err
		}
		scores = append(scores, score)
	}
	return v, scores, nil
}

// parseScore, unless exact, rounds twice as Rust's JSON parser does. The last bit
// decides between paths of the same tokens in another order.
func parseScore(number string, exact bool) (float64, error) {
	whole, fraction, _ := strings.Cut(strings.TrimPrefix(number, "-"), ".")
	digits, err := strconv.ParseUint(whole+fraction, 10, 64)
	if err != nil || exact {
		return strconv.ParseFloat(number, 64)
	}
	score := float64(digits) / math.Pow10(len(fraction))
	if number[0] == '-' {
		score = -score
	}
	return score, nil
}

// parseMerges reads ["a b", ...] or [["a", "b"], ...].
func parseMerges(valid []byte) ([][2]string, error) {
	s := scanner{valid}
	if !s.accept('[') {
		return nil, errors.New("merges must be a list")
	}
	var merges [][2]string
	for !s.accept(']') {
		var left, right string
		var ok bool
		if s.accept('[') {
			left, _ = s.text()
			right, ok = s.text()
			ok = ok && s.accept(']')
		} else {
			line, _ := s.text()
			if strings.HasPrefix(line, mergesHeader) {
				continue
			}
			left, right, ok = cutMerge(line)
		}
		if !ok {
			return nil, fmt.Errorf("merge %d is not a pair of tokens", len(merges)+1)
		}
		merges = append(merges, [2]string{left, right})
	}
	return merges, nil
}

const mergesHeader = "#version"

func cutMerge(line string) (left, right string, ok bool) {
	left, right, ok = strings.Cut(line, " ")
	return left, right, ok && !strings.Contains(right, " ")
}
