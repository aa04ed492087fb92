package tokenizer

import (
	"errors"
	"io/fs"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func BenchmarkSmallModels(b *testing.B) {
	for _, name := range []string{"llama2", "llama3", "qwen", "regex"} {
		b.Run(name, func(b *testing.B) { benchmark(b, smallFolder(name)) })
	}
}

func benchmark(b *testing.B, read folder) {
	prose, err := os.ReadFile("../../../../LICENSE")
	require.NoError(b, err)
	text, files := string(prose), map[string]string{}
	tok, err := Load(func(name string) ([]byte, error) {
		data, err := read(name)
		if !errors.Is(err, fs.ErrNotExist) {
			files[name] = string(data)
		}
		return data, err
	})
	require.NoError(b, err)
	ids := must(tok.IDs(text, true))
	run := func(name string, bytes int, work func()) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			b.SetBytes(int64(bytes))
			for b.Loop() {
				work()
			}
		})
	}
	run("Load", len(files[tokenizerFile]), func() { _, _ = Load(inMemory(files)) })
	run("IDs", len(text), func() { must(tok.IDs(text, true)) })
	run("Encode", len(text), func() { must(tok.Encode(text, true)) })
	run("Stream", len(text), func() { streamed(b, tok.NewStream(nil, true), ids) })
}

func inMemory(files map[string]string) folder {
	return func(name string) ([]byte, error) {
		if content, ok := files[name]; ok {
			return []byte(content), nil
		}
		return nil, fs.ErrNotExist
	}
}
