package sniff_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/models/internal/sniff"
	v2 "github.com/ortserve/ortserve/v2"
)

func TestCheck(t *testing.T) {
	const pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a214614ab2935c943f9e0ff69d22eadbb8f32b1258daaa5e2ca24d17e2393\nsize 12345\n"
	for _, c := range []struct{ name, content, cause, fix string }{
		{"model.onnx", pointer, "Git LFS pointer", "git lfs pull"},
		{"tokenizer.json", strings.ReplaceAll(pointer, "\n", "\r\n"), "Git LFS pointer", "git lfs pull"},
		{"model.onnx", "<!DOCTYPE html>\n<html>" + strings.Repeat("x", 5000), "HTML page", "/resolve/"},
		{"config.json", "\uFEFF\n  <HTML lang=en>", "HTML page", "download it again"},
		{"config.json", "\xff\xfe<\x00h\x00t\x00m\x00l\x00>\x00", "HTML page", "download it again"},
		{"model.safetensors", "<?xml version=\"1.0\"?>\n<!-- a\nproxy -->\n<html>", "HTML page", "download it again"},
		{"onnx/model.onnx_data", "", "empty", "get the file again"},
		{"model.safetensors", "", "empty", "get the file again"},

		{name: "model.safetensors", content: "<\x00\x00\x00\x00\x00\x00\x00{}"},
		{name: "vocab.txt", content: "<s>\n<pad>\n<html>\n"},
		{name: "chat_template.jinja", content: "<header>{{ system }}</header>"},
		{name: "README.md", content: "<html><body>a model card"},
		{name: "merges.txt", content: ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "blob")
			require.NoError(t, os.WriteFile(path, []byte(c.content), 0o600))
			err := sniff.Check(path, c.name)
			if c.cause == "" {
				require.NoError(t, err)
				return
			}
			for _, part := range []string{c.name, c.cause, c.fix} {
				assert.ErrorContains(t, err, part)
			}
			assert.Equal(t, v2.Invalid, v2.KindOf(err))
		})
	}
}

func TestCheckAbsentFile(t *testing.T) {
	assert.ErrorIs(t, sniff.Check(filepath.Join(t.TempDir(), "none"), "none"), fs.ErrNotExist)
}
