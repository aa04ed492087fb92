//go:build integration

package grammar

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
	"github.com/ortserve/ortserve/runtimes/internal/keys/keystest"
)

type judged struct {
	Name   string          `json:"name"`
	Schema json.RawMessage `json:"schema"`
	Texts  []string        `json:"texts"`
}

// askPython runs a command of documents.py, which answers for each case by its name.
func askPython(t *testing.T, command string, cases []judged) (answers map[string][]string) {
	data, err := json.Marshal(cases)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "cases.json")
	require.NoError(t, os.WriteFile(file, data, 0o600))
	require.NoError(t, json.Unmarshal(keystest.Python(t, "schemas", "testdata/documents.py", command, file), &answers))
	require.Len(t, answers, len(cases))
	return answers
}

func TestRealSchemas(t *testing.T) {
	dir := os.Getenv("ORTSERVE_SCHEMAS_DIR")
	if dir == "" {
		t.Skip("set ORTSERVE_SCHEMAS_DIR to a folder with a sample of JSONSchemaBench")
	}
	files, err := filepath.Glob(filepath.Join(dir, "*.json"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	var accepted []judged
	for _, file := range files {
		schema, err := os.ReadFile(file)
		require.NoError(t, err)
		spec := schemaSpec(t, string(schema))
		startForm(t, Arguments{Schema: spec.JSONSchema})
		if err = params.CheckConstraintSize(spec); err == nil {
			if _, err = newTestCompiler().Compile(t.Context(), spec, ""); err != nil {
				require.ErrorAs(t, err, new(*codecs.FieldError))
			}
		}
		if err != nil {
			t.Logf("%s is refused: %v", filepath.Base(file), err)
		} else {
			accepted = append(accepted, judged{Name: filepath.Base(file), Schema: schema})
		}
	}
	t.Logf("%d of %d are accepted", len(accepted), len(files))
	assert.GreaterOrEqual(t, 100*len(accepted), 93*len(files))

	t.Run("finished texts validate", func(t *testing.T) { checkWithPython(t, accepted) })
	t.Run("ordinary documents can be generated", func(t *testing.T) {
		documents, total := askPython(t, "write", accepted), 0
		for _, c := range accepted {
			constraint := mustStart(t, schemaSpec(t, string(c.Schema)))
			for _, document := range documents[c.Name] {
				total++
				p := constraint.(*position)
				s, read := p.state, 0
				for ; read < len(document) && s != stuck; read++ {
					s = p.matcher.step(s, document[read], p.matcher.newBudget(t.Context()))
				}
				assert.True(t, s.complete, "%s rules out ...%s", c.Name, document[max(read-200, 0):read])
			}
		}
		t.Logf("%d documents", total)
		assert.Greater(t, total, 6*len(accepted))
	})
}

func TestLibrariesSchemasWithPython(t *testing.T) {
	var cases []judged
	for _, c := range libraryCases(t) {
		cases = append(cases, judged{Name: c.Name, Schema: c.Schema})
	}
	for format := range formats {
		cases = append(cases, judged{Name: format, Schema: []byte(`{"format": "` + format + `"}`)})
	}
	checkWithPython(t, cases)
}

// checkWithPython judges texts of each schema as a response's format and, if it is an object's, as a strict tool's.
func checkWithPython(t *testing.T, cases []judged) {
	const wanted = 20
	total := 0
	for i, c := range cases {
		spec := schemaSpec(t, string(c.Schema))
		constraints := []sample.Constraint{mustStart(t, spec)}
		if spec.JSONSchema.Get("type") == "object" {
			arguments, _ := startForm(t, Arguments{Schema: spec.JSONSchema, Strict: true})
			constraints = append(constraints, arguments)
		}
		random := rand.New(rand.NewPCG(1, 2))
		for try := 0; try < 5*wanted && len(cases[i].Texts) < wanted; try++ {
			if text, finished := hurriedText(t, constraints[try%len(constraints)], random); finished {
				cases[i].Texts = append(cases[i].Texts, text)
			}
		}
		require.Len(t, cases[i].Texts, wanted, c.Name)
		total += wanted
	}
	t.Logf("%d texts", total)
	for name, faults := range askPython(t, "judge", cases) {
		assert.Empty(t, faults, name)
	}
}

// hurriedText is a random text that closes what it has opened once its patience
// is spent, so that large schemas and unlikely patterns end too.
func hurriedText(t *testing.T, c sample.Constraint, random *rand.Rand) (_ string, finished bool) {
	var text []byte
	patience := 20 + random.IntN(400)
	for step := range 5000 {
		ids, complete := allowedTokens(t, c)
		if complete && (len(ids) == 0 || random.IntN(4) == 0) {
			return string(text), true
		}
		next := []int32{ids[random.IntN(len(ids))]}
		// Few tokens close a string, and an object has many that close it at once.
		isText := len(ids) > 100
		for range 3 {
			if !isText && strings.ContainsAny(testTokens[next[0]].Bytes, "}] \n\t") {
				next[0] = ids[random.IntN(len(ids))]
			}
		}
		if step > patience && random.IntN(4) > 0 || isText && random.IntN(6) == 0 {
			if way := wayToClose(c.(*position), isText); way != nil {
				next = way
			}
		}
		for _, id := range next {
			allowedTokens(t, c)
			text, c = append(text, testTokens[id].Bytes...), c.After(id)
		}
	}
	return "", false
}

// wayToClose is the fewest bytes that end with a closing one.
func wayToClose(p *position, isText bool) []int32 {
	closers := `}],"`
	if isText {
		closers = `"`
	}
	m, ways := p.matcher, map[*state][]int32{p.state: nil}
	budget := m.newBudget(p.ctx)
	for queue := []*state{m.current(p.state)}; len(queue) > 0 && len(ways) < 500; queue = queue[1:] {
		for i, char := range []byte(closers + "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:/@_#") {
			next := m.step(queue[0], char, budget)
			if _, seen := ways[next]; next == stuck || seen && i >= len(closers) {
				continue
			}
			if ways[next] = append(slices.Clip(ways[queue[0]]), int32(char)); i < len(closers) && (!isText || next.plainRoom < 0) {
				return ways[next]
			}
			queue = append(queue, next)
		}
	}
	return nil
}
