//go:build integration

package tokenizer

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/keys"
	"github.com/ortserve/ortserve/runtimes/internal/keys/keystest"
)

func TestRandomSetUpsMatchTransformers(t *testing.T) {
	const count = 200
	root := t.TempDir()
	t.Logf("%s", keystest.Python(t, "reference", "testdata/setups.py", root, strconv.Itoa(count)))
	assert.Greater(t, compareSetUps(t, root), count*9/10, "too few set-ups are valid")
}

func TestCLIPGivesTransformersIDsInEachPublishedForm(t *testing.T) {
	root := t.TempDir()
	keystest.Python(t, "reference", "testdata/clip.py", root)
	forms := must(os.ReadDir(root))
	require.NotEmpty(t, forms)
	for _, form := range forms {
		t.Run(form.Name(), func(t *testing.T) {
			read := func(name string) ([]byte, error) { return os.ReadFile(filepath.Join(root, form.Name(), name)) }
			tok, err := Load(read)
			require.NoError(t, err)
			var expected map[string][]int32
			require.NoError(t, json.Unmarshal(must(read("ids.json")), &expected))
			for text, ids := range expected {
				require.Equal(t, ids, must(tok.IDs(text, true)), "%+q", text)
			}
		})
	}
}

func TestClassTablesAreTheLibrarys(t *testing.T) {
	assert.Equal(t, string(keystest.Python(t, "reference", "testdata/class_tables.py")), string(must(os.ReadFile("class_tables.go"))))
}

func TestTablesCoverTheLibraries(t *testing.T) {
	keystest.Covers(t, "testdata/library_keys.py", map[string]keys.Table{configFile: configKeys, tokenizerFile: componentKeys(t)})
}

// componentKeys describes the parser, which refuses any field and any type that it does not know.
func componentKeys(t *testing.T) keys.Table {
	table := keys.Table{
		Applied: []string{"version", "added_tokens", "truncation", "padding"},
		Refused: map[string][]string{},
	}
	fieldsOf := func(prefix string, value any) {
		for field := range reflect.TypeOf(value).Elem().Fields() {
			table.Applied = append(table.Applied, prefix+"."+field.Tag.Get("json"))
		}
	}
	fieldsOf("added_tokens", &addedToken{})
	for section, kinds := range map[string]string{
		"normalizer":     "Sequence BertNormalizer NFC NFD NFKC NFKD Lowercase StripAccents Nmt ByteLevel Strip Prepend Replace Precompiled",
		"pre_tokenizer":  "Sequence ByteLevel Metaspace BertPreTokenizer WhitespaceSplit Whitespace Digits Punctuation CharDelimiterSplit Split",
		"model":          "BPE WordPiece Unigram WordLevel",
		"post_processor": "Sequence ByteLevel BertProcessing RobertaProcessing TemplateProcessing",
		"decoder":        "Sequence Fuse ByteLevel ByteFallback WordPiece Metaspace Replace Strip",
	} {
		table.Applied = append(table.Applied, section)
		for kind := range strings.FieldsSeq(kinds) {
			assert.NotContains(t, loadComponent(section, kind), "is not supported", section)
			table.Applied = append(table.Applied, section+"."+kind)
			fieldsOf(section+"."+kind, cmp.Or(map[string]any{"model": &modelSpec{}}[section], any(&component{})))
		}
	}
	for name, fields := range map[string]string{
		"pre_tokenizer.UnicodeScripts": "", "pre_tokenizer.FixedLength": "length",
		"decoder.BPEDecoder": "suffix", "decoder.CTC": "pad_token word_delimiter_token cleanup",
	} {
		section, kind, _ := strings.Cut(name, ".")
		assert.Contains(t, loadComponent(section, kind), strconv.Quote(kind)+" is not supported")
		table.Refused[name] = nil
		for field := range strings.FieldsSeq(fields) {
			table.Refused[name+"."+field] = nil
		}
	}
	return table
}

// loadComponent gives the error, if any, for a component that has only its type.
func loadComponent(section, kind string) string {
	files := withSection(`"` + section + `": {"type": "` + kind + `"}`)
	if section == "model" {
		files = withModel(`"type": "` + kind + `", "vocab": {}`)
	}
	if _, err := Load(inMemory(files)); err != nil {
		return err.Error()
	}
	return ""
}
