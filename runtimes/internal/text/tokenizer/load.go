package tokenizer

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"sync"

	"github.com/ortserve/ortserve/codecs/textfile"
)

const (
	tokenizerFile     = "tokenizer.json"
	configFile        = "tokenizer_config.json"
	specialTokensFile = "special_tokens_map.json"
	addedTokensFile   = "added_tokens.json"
	modelConfigFile   = "config.json"
	wordPieceFile     = "vocab.txt"
	bpeVocabFile      = "vocab.json"
	bpeMergesFile     = "merges.txt"
	t5PiecesFile      = "spiece.model"
	xlmrPiecesFile    = "sentencepiece.bpe.model"
	debertaPiecesFile = "spm.model"
	llamaPiecesFile   = "tokenizer.model"
)

// FileNames lists every file that Load may read. It asks for those after
// config.json only when tokenizer.json is missing.
func FileNames() []string {
	return []string{
		tokenizerFile, configFile, specialTokensFile, addedTokensFile, modelConfigFile,
		wordPieceFile, bpeVocabFile, bpeMergesFile, t5PiecesFile, xlmrPiecesFile, debertaPiecesFile, llamaPiecesFile,
	}
}

// Load builds the tokenizer that transformers' AutoTokenizer gives for a model.
// read returns one of the model's files, or an error that wraps fs.ErrNotExist.
// The lengths to which the files truncate and pad never apply.
func Load(read func(name string) ([]byte, error)) (*Tokenizer, error) { return LoadCased(nil, read) }

// LoadCased is [Load] with lowerCase, unless nil, for AutoTokenizer's argument
// do_lower_case, which only some classes read.
func LoadCased(lowerCase *bool, read func(name string) ([]byte, error)) (*Tokenizer, error) {
	saved, err := parseFile(read, tokenizerFile, parseSpec)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	c, err := readConfig(read, saved)
	if err != nil {
		return nil, err
	}
	if lowerCase != nil {
		c.DoLowerCase = option{given: true, value: lowerCase}
	}
	s, source := saved, tokenizerFile
	if saved == nil {
		if s, err = readOlderFiles(read, c); err != nil {
			return nil, err
		}
		source = c.class.older.file
	} else if err := s.model.parseTables(c.rebuilds); err != nil {
		return nil, fmt.Errorf("%s: model: %w", source, err)
	}
	if c.rebuilds {
		s = s.vocabularyAlone()
		c.class.assemble(c, s)
	}
	t, err := build(s, c)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return t, nil
}

// folder reads a model's files.
type folder func(name string) ([]byte, error)

// parseFile puts the file's name on any error.
func parseFile[T any](read folder, name string, parse func([]byte) (T, error)) (value T, err error) {
	data, err := read(name)
	if err == nil && path.Ext(name) != ".model" {
		data, err = textfile.Decode(data)
	}
	if err == nil {
		if value, err = parse(data); path.Ext(name) == ".json" {
			err = textfile.Locate(data, err)
		}
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", name, err)
	}
	return value, err
}

func build(s *spec, c *config) (_ *Tokenizer, err error) {
	defer recoverRefusal(&err)
	t := &Tokenizer{
		encoders: new(sync.Pool),
		class:    c.name, added: newAddedVocabulary(s.model.vocab), roles: c.roleTexts(), maxLength: c.maxLength(),
		subwordPrefix: s.model.ContinuingSubwordPrefix, cleansUp: c.CleanUpSpaces && (s.model.Type != "BPE" || c.CleanUpBPE),
		truncatesLeft: c.TruncationSide == "left", padsLeft: c.PaddingSide == "left", givesTypeIDs: c.givesTypeIDs(),
	}
	if c.class.roles["fill_token"] != "" {
		t.infillMark = t.roles["fill_token"]
	}
	if t.normalizers, err = newNormalizers(s.normalizer); err != nil {
		return nil, fmt.Errorf("normalizer: %w", err)
	}
	t.added.add(s.addedTokens)
	t.added.add(c.tokensToAdd(t.added))
	t.added.splitSpecial = c.SplitSpecialTokens
	t.added.index(t.normalizers)

	c.fixMistralRegex(s, t.VocabSize())
	if t.preTokenizers, err = newPreTokenizers(s.preTokenizer); err != nil {
		return nil, fmt.Errorf("pre_tokenizer: %w", err)
	}
	byteLevels := s.preTokenizer.count(func(c *component) bool { return c.is("ByteLevel") })
	if byteLevels > 1 { // Each would double the text, and no decoder undoes more than one.
		return nil, errors.New("pre_tokenizer: more than one ByteLevel is not supported")
	}
	if t.model, err = newModel(&s.model, byteLevels > 0); err != nil {
		return nil, fmt.Errorf("model: %w", err)
	}
	if t.decoders, err = newDecoders(s.decoder); err != nil {
		return nil, fmt.Errorf("decoder: %w", err)
	}
	if t.post, err = newPostProcessor(c.wrapping(s, t)); err != nil {
		return nil, fmt.Errorf("post_processor: %w", err)
	}

	// The scheme "first" asks where a word began, which only origins know once the text is rewritten.
	t.needsOrigins = (len(t.normalizers) > 0 || s.preTokenizer.is("Sequence")) &&
		s.preTokenizer.count(func(c *component) bool { return c.PrependScheme == prependFirst }) > 0
	t.backtracks = s.normalizer.backtracks() || s.preTokenizer.backtracks()
	return t, nil
}
