package handler

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/ortserve/ortserve/runtimes"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// greeter is valid Starlark and Python.
const greeter = `def postprocess(outputs, request):
    if outputs:
        print("saw", len(outputs))
    return """café
crème"""
`

func encoded(t *testing.T, as encoding.Encoding, text string) string {
	saved, err := as.NewEncoder().String(text)
	require.NoError(t, err)
	return saved
}

func assertGreets(t *testing.T, file, code string) {
	t.Helper()
	model, _ := around(t, folderWith(t, file, code))
	result, err := model.Respond(t.Context(), ask("x"), nil)
	require.NoError(t, err)
	assert.JSONEq(t, `"café\ncrème"`, string(result.Value))
}

func TestHandlersAsEditorsSaveThem(t *testing.T) {
	crlf := strings.ReplaceAll(greeter, "\n", "\r\n")
	for name, code := range map[string]string{
		"byte order mark":  "\uFEFF" + greeter,
		"CRLF":             crlf,
		"CR":               strings.ReplaceAll(greeter, "\n", "\r"),
		"tabs":             strings.ReplaceAll(greeter, "    ", "\t"),
		"no final newline": strings.TrimSpace(greeter),
		"UTF-16LE":         encoded(t, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), crlf),
		"UTF-16BE":         encoded(t, unicode.UTF16(unicode.BigEndian, unicode.UseBOM), greeter),
	} {
		for _, file := range []string{runtimes.StarlarkHandler, runtimes.PythonHandler} {
			t.Run(name+"/"+file, func(t *testing.T) { assertGreets(t, file, code) })
		}
	}
}

func TestALegacyEncodingIsDeclaredOrRefused(t *testing.T) {
	legacy := encoded(t, charmap.Windows1252, greeter)
	for _, file := range []string{runtimes.StarlarkHandler, runtimes.PythonHandler} {
		_, err := choose(t, folderWith(t, file, legacy), Options{}, &parrot{})
		require.ErrorContains(t, err, file+": line 4 is not UTF-8")
	}
	assertGreets(t, runtimes.PythonHandler, "# -*- coding: cp1252 -*-\n"+legacy)
}

func TestANULByteHidesNoHook(t *testing.T) {
	_, err := choose(t, folderWith(t, runtimes.StarlarkHandler, greeter+"# \x00\ndef on_chunk(t, r): return ''\n"), Options{}, &parrot{})
	assert.ErrorContains(t, err, "handler.star: line 6 holds a NUL byte")
}

func TestAPythonHookMayBeAsync(t *testing.T) {
	assertGreets(t, runtimes.PythonHandler, "async "+greeter)
}

// loaded loads a handler around a parrot, and returns the log.
func loaded(t *testing.T, file, code string) (string, error) {
	var log strings.Builder
	host := runtimes.Host{Logger: slog.New(slog.NewTextHandler(&log, nil)), CacheDir: t.TempDir()}
	spec := runtimes.Spec{Files: folderWith(t, file, code), File: "model.onnx"}
	chosen, err := New(host, Options{TrustPython: true})(t.Context(), spec, func() (runtimes.Runtime, error) { return &parrot{}, nil })
	require.NoError(t, err)
	model, err := chosen.Load(t.Context(), spec)
	if err == nil {
		require.NoError(t, model.Close())
	}
	return log.String(), err
}

func TestAMisspeltHookFailsTheLoad(t *testing.T) {
	for _, file := range []string{runtimes.StarlarkHandler, runtimes.PythonHandler} {
		for code, want := range map[string]string{
			"def post_process(outputs, request): return 1":              "post_process is not a hook, and nothing calls it (did you mean postprocess?)",
			greeter + "# preproces checks keys\ndef preproces(r): pass": "did you mean preprocess?",
			greeter + "onChunk = lambda text, request: text":            "did you mean on_chunk?",
		} {
			_, err := loaded(t, file, code)
			assert.ErrorContains(t, err, want, file)
		}
	}
}

func TestHelpersMayBeNamedLikeHooks(t *testing.T) {
	const helpers = `
def pre_process(text): return text
def post_process(text): return text
def _on_chunk(text): return text
def process(text):
    while text:
        text = pre_process(text)
print("up", 1)
`
	for _, file := range []string{runtimes.StarlarkHandler, runtimes.PythonHandler} {
		log, err := loaded(t, file, greeter+helpers)
		require.NoError(t, err, file)
		assert.Contains(t, log, `text="up 1"`)
	}
}

func TestAMissingModuleNamesTheInterpreter(t *testing.T) {
	_, err := loaded(t, runtimes.PythonHandler, "import absent_torch\n"+greeter)
	require.Error(t, err)
	assert.Regexp(t, `handler.py:1: .*No module named 'absent_torch' in /\S*python[^;]*; .*--python`, err.Error())
}
