package tokenizer

import (
	"errors"
	"fmt"
	"io/fs"
	"path"

	"github.com/ortserve/ortserve/runtimes/internal/textfile"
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
	llamaPiecesFile   = "tokenizer.model"
)

// FileNames lists every file that Load may read. It asks for those after
// config.json only when tokenizer.json is missing or transformers would ignore it.
func FileNames() []string {
	return []string{
		tokenizerFile, configFile, specialTokensFile, addedTokensFile, modelConfigFile,
		wordPieceFile, bpeVocabFile, bpeMergesFile, t5PiecesFile, xlmrPiecesFile, llamaPiecesFile,
	}
}

// Load builds the tokenizer that transformers' AutoTokenizer gives for a model.
// read returns one of the model's files, or an error that wraps fs.ErrNotExist.
// Truncation and padding stored in the files never apply.
func Load(read func(name string) ([]byte, error)) (*Tokenizer, error) {
	c, err := readConfig(read)
	if err != nil {
		return nil, err
	}
	s, source, err := readSpec(read, c)
	if err != nil {
		return nil, err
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

// readSpec reads tokenizer.json or converts the older files, and says which it did.
func readSpec(read folder, c *config) (s *spec, source string, err error) {
	saved, err := parseFile(read, tokenizerFile, parseSpec)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return nil, "", err
	case err != nil && c.class.convert == nil:
		return nil, "", fmt.Errorf("%w; tokenizer class %q cannot be built without it, so save one with transformers' save_pretrained", err, c.className)
	}
	if err := c.readOlderFiles(read, valueOr(saved, spec{}).addedTokens); err != nil {
		return nil, "", err
	}
	// With add_prefix_space set, transformers prefers these classes' SentencePiece model.
	if saved != nil && (!c.class.rebuiltForPrefixSpace || c.AddPrefixSpace == nil) {
		return saved, tokenizerFile, nil
	}
	s, err = c.class.convert(read, c)
	if errors.Is(err, fs.ErrNotExist) {
		if saved != nil {
			return saved, tokenizerFile, nil
		}
		err = fmt.Errorf("there is no %s, nor the older files: %w", tokenizerFile, err)
	}
	return s, c.class.source, err
}

func build(s *spec, c *config) (_ *Tokenizer, err error) {
	defer recoverRefusal(&err)
	t := &Tokenizer{
		added: newAddedVocabulary(s.model.vocab), roles: c.roleTexts(), maxLength: c.maxLength(),
		subwordPrefix: s.model.ContinuingSubwordPrefix, cleansUp: c.CleanUpSpaces,
	}
	// transformers adds tokens before it overrides the normalizer, so they are normalized as saved.
	savedNormalizers, err := newNormalizers(s.normalizer)
	if err != nil {
		return nil, fmt.Errorf("normalizer: %w", err)
	}
	t.added.add(s.addedTokens)
	t.added.add(c.tokensToAdd(t.added))
	t.added.splitSpecial = c.SplitSpecialTokens
	t.added.index(savedNormalizers)

	c.override(s)
	if t.normalizers, err = newNormalizers(s.normalizer); err != nil {
		return nil, fmt.Errorf("normalizer: %w", err)
	}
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
	if t.post, err = c.postProcessor(s, t); err != nil {
		return nil, fmt.Errorf("post_processor: %w", err)
	}

	// The scheme "first" asks where a word began, which only origins know once the text is rewritten.
	t.needsOrigins = (len(t.normalizers) > 0 || s.preTokenizer.is("Sequence")) &&
		s.preTokenizer.count(func(c *component) bool { return c.PrependScheme == prependFirst }) > 0
	t.backtracks = s.normalizer.backtracks() || s.preTokenizer.backtracks()
	return t, nil
}
