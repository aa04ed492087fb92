package tokenizer

import (
	"encoding/json"
	"fmt"
	"strings"
)

// This file and sentencepiece.go build, from the files that came before
// tokenizer.json, the spec that transformers converts them to.

func convertBert(read folder, c *config) (*spec, error) {
	vocab, err := parseFile(read, wordPieceFile, func(data []byte) (*vocabulary, error) {
		lines := textLines(data)
		vocab := newVocabulary(len(lines))
		for id, token := range lines {
			if err := vocab.add(token, id); err != nil {
				return nil, err
			}
		}
		return vocab, nil
	})
	if err != nil {
		return nil, err
	}
	return &spec{
		normalizer:    c.bertNormalizer(true),
		preTokenizer:  &component{Type: "BertPreTokenizer"},
		model:         modelSpec{Type: "WordPiece", vocab: vocab, UnkToken: c.role("unk_token").Content, ContinuingSubwordPrefix: "##"},
		postProcessor: &component{Type: "BertProcessing", Cls: c.roleID("cls_token", vocab), Sep: c.roleID("sep_token", vocab)},
		decoder:       &component{Type: "WordPiece", Prefix: "##", Cleanup: true},
	}, nil
}

// roleID is nil when the vocabulary lacks the token.
func (c *config) roleID(role string, vocab *vocabulary) *namedID {
	if id, ok := vocab.ids[c.role(role).Content]; ok {
		return &namedID{id}
	}
	return nil
}

// textLines splits a file as Python's text mode does.
func textLines(data []byte) []string {
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	return strings.Split(strings.TrimSuffix(text, "\n"), "\n")
}

func convertByteLevel(read folder) (*spec, error) {
	vocab, err := parseFile(read, bpeVocabFile, func(data []byte) (*vocabulary, error) {
		var valid json.RawMessage
		if err := json.Unmarshal(data, &valid); err != nil {
			return nil, err
		}
		return parseVocabulary(valid)
	})
	if err != nil {
		return nil, err
	}
	merges, err := parseFile(read, bpeMergesFile, func(data []byte) (merges [][2]string, err error) {
		seen := map[string]bool{}
		for i, line := range textLines(data) {
			if line == "" || seen[line] || i == 0 && strings.HasPrefix(line, mergesHeader) {
				continue
			}
			left, right, ok := cutMerge(line)
			if !ok {
				return nil, fmt.Errorf("line %d is not a pair of tokens", i+1)
			}
			merges, seen[line] = append(merges, [2]string{left, right}), true
		}
		return merges, nil
	})
	if err != nil {
		return nil, err
	}
	return &spec{
		preTokenizer: &component{Type: "ByteLevel"},
		model:        modelSpec{Type: "BPE", vocab: vocab, merges: merges},
		decoder:      &component{Type: "ByteLevel"},
	}, nil
}

func convertGPT2(read folder, c *config) (*spec, error) {
	s, err := convertByteLevel(read)
	if err == nil && valueOr(c.AddBOS, false) {
		s.postProcessor = template(s.model.vocab, []string{c.role("bos_token").Content, "A"}, "B")
		s.postProcessor.Pair[2].Sequence.TypeID = 1
	}
	return s, err
}

func convertQwen2(read folder, c *config) (*spec, error) {
	s, err := convertByteLevel(read)
	if err != nil {
		return nil, err
	}
	s.normalizer = &component{Type: "NFC"}
	s.preTokenizer = &component{Type: "Sequence", PreTokenizers: []*component{
		{Type: "Split", Pattern: pattern{Regex: new(qwenRegex)}, Behavior: "Isolated"},
		{Type: "ByteLevel", AddPrefixSpace: c.AddPrefixSpace, UseRegex: new(false)},
	}}
	return s, nil
}

func convertRoberta(read folder, c *config) (*spec, error) {
	s, err := convertByteLevel(read)
	if err != nil {
		return nil, err
	}
	vocab := s.model.vocab
	s.postProcessor = &component{Type: "RobertaProcessing", Cls: c.roleID("cls_token", vocab), Sep: c.roleID("sep_token", vocab)}
	return s, nil
}

// template describes a post-processor by the items for one text, and those that
// follow them for a pair. "A" and "B" stand for the texts.
func template(vocab *vocabulary, single []string, second ...string) *component {
	c := &component{Type: "TemplateProcessing", SpecialTokens: map[string]templateToken{}}
	for _, name := range append(single, second...) {
		item := templateItem{Sequence: &templateReference{ID: name}}
		if name != "A" && name != "B" {
			item = templateItem{SpecialToken: item.Sequence}
			if id, ok := vocab.ids[name]; ok {
				c.SpecialTokens[name] = templateToken{IDs: []int32{id}}
			}
		}
		c.Pair = append(c.Pair, item)
	}
	c.Single = c.Pair[:len(single)]
	return c
}
