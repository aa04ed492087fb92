package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"unicode"
)

// olderFormat is a vocabulary in the files that came before tokenizer.json.
type olderFormat struct {
	file string // the main one
	read func(folder, *config) (*spec, error)
}

var (
	wordPieceFormat = olderFormat{wordPieceFile, readWordPieces}
	mergesFormat    = olderFormat{bpeVocabFile, readMerges}
	llamaFormat     = olderFormat{llamaPiecesFile, readLlamaPieces}
)

func readOlderFiles(read folder, c *config) (*spec, error) {
	const fix = "save one with transformers' save_pretrained"
	if c.class.older.read == nil {
		return nil, fmt.Errorf("%s: %w; this tokenizer cannot be built without it, so %s", tokenizerFile, fs.ErrNotExist, fix)
	}
	s, err := c.class.older.read(read, c)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("there is no %s, nor the older files: %w; %s", tokenizerFile, err, fix)
	}
	return s, err
}

func readWordPieces(read folder, _ *config) (*spec, error) {
	return parseFile(read, wordPieceFile, func(data []byte) (*spec, error) {
		vocab, id := newVocabulary(0), 0
		for line := range strings.Lines(string(data)) {
			if err := vocab.add(strings.TrimRightFunc(line, unicode.IsSpace), id); err != nil {
				return nil, err
			}
			id++
		}
		return &spec{model: modelSpec{vocab: vocab}}, nil
	})
}

func readMerges(read folder, _ *config) (*spec, error) {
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
		for i, line := range strings.Split(string(data), "\n") {
			if line = strings.TrimSuffix(line, "\r"); line == "" || strings.HasPrefix(line, mergesHeader) {
				continue
			}
			left, right, ok := cutMerge(line)
			if !ok {
				return nil, fmt.Errorf("line %d is not a pair of tokens", i+1)
			}
			merges = append(merges, [2]string{left, right})
		}
		return merges, nil
	})
	return &spec{model: modelSpec{vocab: vocab, merges: merges}}, err
}
