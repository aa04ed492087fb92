package tokenizer

import (
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

const fuzzText = "ab a\u0301 <s>Ｂ\r\n 12 👍🏽\xff"

func FuzzLoad(f *testing.F) {
	for _, files := range refusals {
		f.Add(files[tokenizerFile], files[configFile], files[t5PiecesFile])
	}
	for _, model := range smallModels(f) {
		file := func(name string) string {
			data, _ := smallFolder(model)(name)
			return string(data)
		}
		f.Add(file(tokenizerFile), file(configFile), file(t5PiecesFile)+file(llamaPiecesFile))
	}
	f.Fuzz(func(t *testing.T, tokenizerJSON, config, pieces string) {
		files := map[string]string{}
		for name, content := range map[string]string{tokenizerFile: tokenizerJSON, configFile: config, t5PiecesFile: pieces, llamaPiecesFile: pieces} {
			if content != "" {
				files[name] = content
			}
		}
		tok, err := Load(inMemory(files))
		if err == nil {
			_, err = tok.IDs(fuzzText, true)
		}
		if err == nil {
			checkInvariants(t, tok, fuzzText)
		}
	})
}

func FuzzEncode(f *testing.F) {
	var tokenizers []*Tokenizer
	for i, model := range smallModels(f) {
		tokenizers = append(tokenizers, loadSmall(f, model))
		f.Add(uint8(i), fuzzText)
	}
	f.Fuzz(func(t *testing.T, model uint8, text string) {
		checkInvariants(t, tokenizers[int(model)%len(tokenizers)], text)
	})
}

func checkInvariants(t *testing.T, tok *Tokenizer, text string) {
	e := must(tok.Encode(text, true))
	require.True(t, slices.Equal(e.IDs, must(tok.IDs(text, true))))
	for _, span := range e.Offsets {
		require.True(t, 0 <= span.Start && span.Start <= span.End && span.End <= len(text), span)
		require.True(t, !utf8.ValidString(text) || utf8.ValidString(text[span.Start:span.End]), span)
	}
	e.charOffsets(0, text)

	split := len(e.IDs) / 2
	want, _ := dropRunes(tok.Decode(e.IDs, false), utf8.RuneCountInString(tok.Decode(e.IDs[:split], false)))
	require.Equal(t, want, streamed(t, tok.NewStream(e.IDs[:split], false), e.IDs[split:]))
}
