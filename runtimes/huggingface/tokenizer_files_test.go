package huggingface

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
)

func TestABorrowedTokenizerKeepsItsOwnClass(t *testing.T) {
	borrowed := tiny("gpt2").edited(t, nil)
	require.NoError(t, os.Remove(borrowed.path(source.ConfigFile)))
	const text = "Cafe\u0301" // Qwen2's class would compose the accent.
	want, err := load(t, tiny("gpt2")).Tokenize(t.Context(), text, false)
	require.NoError(t, err)
	got, err := loadOn(t, orttest.Host(t), runtimes.Spec{Files: tiny("qwen2"), Tokenizer: borrowed}).Tokenize(t.Context(), text, false)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func TestABorrowedTokenizerIsNotPulledIntoAnotherClass(t *testing.T) {
	preparer := New(orttest.Host(t), Options{}).(runtimes.Preparer)
	spec := runtimes.Spec{Files: tiny("qwen2"), Tokenizer: tiny("gpt2"), Device: "cpu"}
	require.NoError(t, preparer.Prepare(t.Context(), spec, ""))
	require.ErrorContains(t, preparer.Prepare(t.Context(), spec, t.TempDir()), "would be read by the class Qwen2")
	spec.Tokenizer = tiny("qwen2").edited(t, nil)
	assert.NoError(t, preparer.Prepare(t.Context(), spec, t.TempDir()))
}
