package codecs_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

func TestWordRenamesFieldsAndKeepsTheRest(t *testing.T) {
	cause := codecs.Refuse("min_new_tokens", "%s exceeds %s: %w", "max_new_tokens", codecs.Field("max_new_tokens"), io.EOF)
	err := codecs.Invalid("text %d: %w", 1, &codecs.ContextError{Limit: 8, Cause: cause, Crowded: true})

	worded := codecs.Names{"min_new_tokens": "min_tokens", "max_new_tokens": "max_tokens"}.Word(err)
	require.EqualError(t, worded, "text 1: min_tokens: max_new_tokens exceeds max_tokens: EOF")
	require.EqualError(t, err, "text 1: min_new_tokens: max_new_tokens exceeds max_new_tokens: EOF")
	assert.Equal(t, v2.Invalid, v2.KindOf(worded))
	assert.ErrorIs(t, worded, io.EOF)
	var long *codecs.ContextError
	require.ErrorAs(t, worded, &long)
	assert.Equal(t, []any{8, true}, []any{long.Limit, long.Crowded})
	var blamed *codecs.FieldError
	require.ErrorAs(t, worded, &blamed)
	assert.Equal(t, "min_tokens", blamed.Field)
}

// A name in a format string would reach a caller who knows it by another.
func TestMessagesTakeRenamedParametersAsFields(t *testing.T) {
	renamed := []string{"regex", "choices", "grammar"}
	for _, p := range params.Table {
		// The others, such as stop and truncate, are plain words too.
		if len(p.Spellings()) > 1 && strings.Contains(p.Name, "_") {
			renamed = append(renamed, p.Name)
		}
	}
	spelled := regexp.MustCompile(`\b(` + strings.Join(renamed, "|") + `)\b`)
	files := token.NewFileSet()
	for _, folder := range []string{
		"resolve", "../runtimes/huggingface/internal/generate", "../runtimes/huggingface/internal/encode",
		"../runtimes/internal/generate/*", "../runtimes/internal/encode/*", "../runtimes/internal/text/chat",
	} {
		paths, _ := filepath.Glob(folder + "/*.go")
		require.NotEmpty(t, paths, folder)
		for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
			file, err := parser.ParseFile(files, path, nil, 0)
			require.NoError(t, err)
			ast.PreorderStack(file, nil, func(node ast.Node, outer []ast.Node) bool {
				if text, ok := node.(*ast.BasicLit); ok && strings.Contains(text.Value, " ") && slices.ContainsFunc(outer, makesMessage) {
					assert.Empty(t, spelled.FindString(text.Value), "%s: pass this name as a codecs.Field", files.Position(text.Pos()))
				}
				return true
			})
		}
	}
}

func makesMessage(node ast.Node) bool {
	call, ok := node.(*ast.CallExpr)
	if !ok {
		return false
	}
	name, _ := call.Fun.(*ast.Ident)
	if selector, ok := call.Fun.(*ast.SelectorExpr); ok {
		name = selector.Sel
	}
	return slices.Contains([]string{"Errorf", "New", "Invalid", "Refuse", "Warn", "refuse", "tooLong"}, name.String())
}
