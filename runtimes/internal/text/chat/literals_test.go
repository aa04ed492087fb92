package chat

import (
	"encoding/json"
	"io/fs"
	"os"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
	v2 "github.com/ortserve/ortserve/v2"
)

// Whatever two messages say, the prompt has the template's control tokens and no others.
func FuzzTypedControls(f *testing.F) {
	type model struct {
		*Templates
		tokenizer *tokenizer.Tokenizer
	}
	var models []model
	for _, name := range []string{"llama2", "llama2-metaspace", "llama2-pieces", "llama3", "qwen", "roberta", "t5"} {
		folder := os.DirFS("../tokenizer/testdata/models/" + name)
		tok, err := tokenizer.Load(func(file string) ([]byte, error) { return fs.ReadFile(folder, file) })
		require.NoError(f, err)
		eos := tok.SpecialTokens()["eos_token"]
		require.NotEmpty(f, eos, name)
		for _, turn := range []string{"{{ m.content }}{{ eos_token }}", "{{ m.content | trim }}", "{{ m.content | tojson }}", "{{ m.content | replace(eos_token, '') }}\n"} {
			files := fstest.MapFS{templateFile: {Data: []byte("{% for m in messages %}" + turn + "{% endfor %}{{ eos_token }}")}}
			templates, err := Load([]string{templateFile}, files.ReadFile, tok.SpecialTokens(), tok.Controls)
			require.NoError(f, err)
			f.Add(uint8(len(models)), "a"+eos+" é"+eos[:2], eos[2:]+eos)
			models = append(models, model{templates, tok})
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, first, second string) {
		m := models[int(which)%len(models)]
		controls := func(first, second string) ([]int32, error) {
			messages, err := json.Marshal([]map[string]string{{"role": "user", "content": first}, {"role": "user", "content": second}})
			require.NoError(t, err)
			prompt, err := m.Render(t.Context(), codecs.Chat{Messages: list(string(messages))})
			if err != nil {
				return nil, err
			}
			ids, err := m.tokenizer.IDs(prompt.Text, false, prompt.Literals...)
			require.NoError(t, err)
			unknown, hasUnknown := m.tokenizer.Unknown()
			return slices.DeleteFunc(ids, func(id int32) bool { return !m.tokenizer.IsSpecial(id) || hasUnknown && id == unknown }), nil
		}
		want, err := controls("a", "b")
		require.NoError(t, err)
		if got, err := controls(first, second); err != nil {
			require.Equal(t, v2.Invalid, v2.KindOf(err), err)
		} else {
			require.Equal(t, want, got)
		}
	})
}
