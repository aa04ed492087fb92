package tokenizer

import (
	"errors"
	"io/fs"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

const tinyModel = `"model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}`

func withSection(section string) map[string]string {
	return map[string]string{tokenizerFile: "{" + section + "," + tinyModel + "}"}
}

func withModel(options string) map[string]string {
	return map[string]string{tokenizerFile: `{"model": {` + options + `}}`}
}

func withConfig(config string) map[string]string {
	return map[string]string{tokenizerFile: "{" + tinyModel + "}", configFile: config}
}

func withRegex(regex string) map[string]string {
	return withSection(`"pre_tokenizer": {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": "` + regex + `"}}`)
}

// refusals maps a part of an error message to files that cause it.
var refusals = map[string]map[string]string{
	"tokenizer.json: not a JSON object":                   {tokenizerFile: "[]"},
	"tokenizer.json: line 2: invalid character '<'":       {tokenizerFile: "\n<html>"},
	"tokenizer.json: line 1: unexpected end":              {tokenizerFile: `{"model": {"vocab": {"a`},
	"tokenizer.json: line 2: unexpected end":              {tokenizerFile: "{\n" + tinyModel},
	`version "2.0"`:                                       withSection(`"version": "2.0"`),
	`normalizer: type "Shout"`:                            withSection(`"normalizer": {"type": "Sequence", "normalizers": [{"type": "Shout"}]}`),
	`normalizer: json: unknown field "loudly"`:            withSection(`"normalizer": {"type": "NFC", "loudly": true}`),
	"precompiled_charsmap is damaged":                     withSection(`"normalizer": {"type": "Precompiled", "precompiled_charsmap": "/////w=="}`),
	"normalizer: precompiled_charsmap is":                 withSection(`"normalizer": {"type": "Precompiled", "precompiled_charsmap": "BAAAAAkAAIBhAA=="}`), // A leaf past the end.
	"content has 257 bytes":                               withSection(`"normalizer": {"type": "Replace", "pattern": {"String": "a"}, "content": "` + strings.Repeat("a", 257) + `"}`),
	"more than one ByteLevel":                             withSection(`"pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "ByteLevel"}, {"type": "ByteLevel"}]}`),
	"it exceeds the limit of 8 MiB":                       withRegex(strings.Repeat(`\\b`, 1000)),
	"vocab.txt: line 2 is not UTF-8":                      {modelConfigFile: `{"model_type": "bert"}`, wordPieceFile: "[UNK]\ncaf\xe9\n"},
	`pre_tokenizer: type "UnicodeScripts"`:                withSection(`"pre_tokenizer": {"type": "UnicodeScripts"}`),
	`prepend_scheme "last"`:                               withSection(`"pre_tokenizer": {"type": "Metaspace", "replacement": "_", "prepend_scheme": "last"}`),
	`replacement "" must be one character`:                withSection(`"pre_tokenizer": {"type": "Metaspace"}`),
	`behavior "Shuffled"`:                                 withSection(`"pre_tokenizer": {"type": "Punctuation", "behavior": "Shuffled"}`),
	`decoder: type "CTC"`:                                 withSection(`"decoder": {"type": "CTC"}`),
	`"WordPiece" is not supported after Fuse`:             withSection(`"decoder": {"type": "Sequence", "decoders": [{"type": "Fuse"}, {"type": "WordPiece"}]}`),
	`post_processor: type "Other"`:                        withSection(`"post_processor": {"type": "Other"}`),
	"BertProcessing needs cls and sep":                    withSection(`"post_processor": {"type": "BertProcessing"}`),
	`uses sequence "B"`:                                   withSection(`"post_processor": {"type": "TemplateProcessing", "single": [{"Sequence": {"id": "B"}}]}`),
	`"<s>", which is not in special_tokens`:               withSection(`"post_processor": {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "<s>"}}]}`),
	`\p{Han} is not supported`:                            withRegex(`\\p{Han}+`),
	"&& is not supported":                                 withRegex(`[a-z&&b]`),
	"{1,3}+ is not supported":                             withRegex(`a{1,3}+`),
	"(?m is not supported":                                withRegex(`(?m:.)`),
	`regular expression "(a"`:                             withRegex(`(a`),
	`model: type "Magic"`:                                 withModel(`"type": "Magic", "vocab": {}`),
	"dropout 0.1":                                         withModel(`"dropout": 0.1, "vocab": {}, "merges": []`),
	`token "a" has id 2000000000`:                         withModel(`"vocab": {"a": 2000000000}, "merges": []`),
	`id of token "a" is not a whole number`:               withModel(`"vocab": {"a": {"b": 1}}, "merges": []`),
	"merge 1 is not a pair":                               withModel(`"vocab": {"a": 0}, "merges": [["a"]]`),
	`merge 1 ("a", "a") needs a token`:                    withModel(`"vocab": {"a": 0}, "merges": ["a a"]`),
	`unk_token "?" is not in the vocabulary`:              withModel(`"type": "WordPiece", "unk_token": "?", "vocab": {"a": 0}`),
	"unk_id 1 is outside":                                 withModel(`"unk_id": 1, "vocab": [["a", 0]]`),
	"vocab entry 0 is not a token and a score":            withModel(`"unk_id": 0, "vocab": [["a"]]`),
	"tokenizer_config.json: it is a Git LFS":              withConfig("version https://git-lfs"),
	"tokenizer_config.json: eos_token":                    withConfig(`{"eos_token": 2}`),
	"extra_ids 1000000000":                                withConfig(`{"tokenizer_class": "T5Tokenizer", "extra_ids": 1000000000}`),
	`tokenizer class "MBartTokenizer"`:                    withConfig(`{"tokenizer_class": "MBartTokenizer"}`),
	"a token that it adds is missing":                     withConfig(`{"tokenizer_class": "RobertaTokenizer", "cls_token": null}`),
	"nor the older files: merges.txt":                     {modelConfigFile: `{"model_type": "gpt2"}`, bpeVocabFile: "{}"},
	"merges.txt: line 2":                                  {modelConfigFile: `{"model_type": "gpt2"}`, bpeVocabFile: "{}", bpeMergesFile: "#version\nabc\n"},
	"spiece.model: not a SentencePiece model":             {modelConfigFile: `{"model_type": "t5"}`, t5PiecesFile: "version https://git-lfs"},
	"cannot be built without it":                          {configFile: `{"tokenizer_class": "CamembertTokenizer"}`},
	`"XLNetTokenizer" is supported only with a tokenizer`: {configFile: `{"tokenizer_class": "XLNetTokenizerFast"}`},
	"auto_map: the tokenizer is Python code":              withConfig(`{"tokenizer_class": "OwnTokenizer", "auto_map": {"AutoTokenizer": ["own.OwnTokenizer", null]}}`),
	"did you mean do_lower_case?":                         withConfig(`{"do_lowercase": false}`),
	"sanitize_control_tokens: true is not supported":      withConfig(`{"sanitize_control_tokens": true}`),
	"fast_tokenizer_files":                                withConfig(`{"fast_tokenizer_files": ["tokenizer.4.0.0.json"]}`),
	`truncation_side "middle"`:                            withConfig(`{"truncation_side": "middle"}`),
}

func TestLoadNamesWhatItRefuses(t *testing.T) {
	for want, files := range refusals {
		_, err := Load(inMemory(files))
		assert.ErrorContains(t, err, want)
	}
}

func TestLoadPassesOnReadErrors(t *testing.T) {
	_, err := Load(inMemory(nil))
	require.ErrorIs(t, err, fs.ErrNotExist)

	offline := errors.New("offline")
	for _, broken := range []string{tokenizerFile, configFile, specialTokensFile, modelConfigFile} {
		_, err := Load(func(name string) ([]byte, error) {
			if name == broken {
				return nil, offline
			}
			return inMemory(withConfig("{}"))(name)
		})
		assert.ErrorIs(t, err, offline, broken)
	}
}

func TestLoadReadsOnlyListedFiles(t *testing.T) {
	for _, model := range smallModels(t) {
		_, err := Load(func(name string) ([]byte, error) {
			assert.Contains(t, FileNames(), name)
			return smallFolder(model)(name)
		})
		require.NoError(t, err)
	}
}

func TestVersion5KeepsAddBOSTokenInTokenizerJSON(t *testing.T) {
	assert.Equal(t, []int32{1, 5, 5}, must(loadSmall(t, "llama-saved").IDs("a a", true)))
	assert.Equal(t, []int32{5, 5}, must(loadSmall(t, "llama-saved-no-bos").IDs("a a", true)))
}

func TestAnotherClassLoadsAsItWasSaved(t *testing.T) {
	tok, err := Load(inMemory(withConfig(`{"tokenizer_class": "XLNetTokenizerFast"}`)))
	require.NoError(t, err)
	assert.Equal(t, []int32{2, 0}, must(tok.IDs("aba", true)))
}

func TestElectrasClassIsBerts(t *testing.T) {
	tok, err := Load(inMemory(map[string]string{configFile: `{"tokenizer_class": "ElectraTokenizer"}`, wordPieceFile: "[UNK]\n"}))
	require.NoError(t, err)
	assert.True(t, tok.GivesTypeIDs())
}

func TestAnAddedWordIsSpelledAsItIsNormalized(t *testing.T) {
	tok, err := Load(inMemory(withSection(`"normalizer": {"type": "Lowercase"}, "added_tokens": [{"id": 3, "content": "Mill"}]`)))
	require.NoError(t, err)
	assert.Equal(t, "mill", tok.Token(3))
}

func TestCodeLlamaRefusesInfilling(t *testing.T) {
	tok, err := Load(inMemory(withConfig(`{"tokenizer_class": "CodeLlamaTokenizer"}`)))
	require.NoError(t, err)
	_, err = tok.IDs("a<FILL_ME>b", true)
	assert.ErrorContains(t, err, "infilling with <FILL_ME>")
}

func TestModelMaxLength(t *testing.T) {
	for config, want := range map[string]int{
		`{}`: 0, `{"model_max_length": 512}`: 512, `{"model_max_length": 1000000000000000019884624838656}`: 0,
	} {
		tok, err := Load(inMemory(withConfig(config)))
		require.NoError(t, err)
		assert.Equal(t, want, tok.ModelMaxLength(), config)
	}
}

func TestFilesAsWindowsSavesThem(t *testing.T) {
	for _, model := range []string{"qwen", "bert-vocab", "gpt2-merges", "t5-pieces"} {
		want := loadSmall(t, model)
		for _, saved := range []encoding.Encoding{unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)} {
			got, err := Load(func(name string) ([]byte, error) {
				data, err := smallFolder(model)(name)
				if err != nil || path.Ext(name) == ".model" {
					return data, err
				}
				return saved.NewEncoder().Bytes([]byte(strings.ReplaceAll(string(data), "\n", "\r\n")))
			})
			require.NoError(t, err, model)
			assert.Equal(t, want.added.base, got.added.base, model)
			assert.Equal(t, must(want.Encode(fuzzText, true)), must(got.Encode(fuzzText, true)), model)
		}
	}
}
