package grammar

import (
	"context"
	"errors"
	"math/bits"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
	"github.com/ortserve/ortserve/v2/jsontree"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// testTokens has each byte at its own id, and then tokens that span symbols,
// split characters or repeat another.
var testTokens = func() (tokens []Token) {
	texts := []string{
		`{"`, `":`, `": "`, `",`, `", "`, `"}`, `"}}`, `"]`, `"],"`, `},{`, `[]`, `{}`, `null}`, `true`, `false,`, "\n  ", ",\n", `\"`, `\\`,
		`\u00`, `\ud83d`, `\ude00`, `00`, `99`, `.5`, `e-`, `1,`, `-0`, `ab`, `abc`, `abc"`, `a`, ` the`, `é`, "é\xe2", "\x82\xac", "\xac\"", `日本`, `👋`,
		strings.Repeat("a", 12), strings.Repeat("b", maxPlainCharacters+2),
	}
	for b := range 256 {
		tokens = append(tokens, Token{true, string([]byte{byte(b)}), string([]byte{byte(b)})})
	}
	for _, text := range texts {
		tokens = append(tokens, Token{true, text, text})
	}
	return append(tokens, Token{Bytes: "<special>"})
}()

func newTestCompiler() *Compiler { return NewCompiler(func() []Token { return testTokens }) }

func schemaSpec(t testing.TB, text string) codecs.Constraint {
	t.Helper()
	tree, err := jsontree.Parser{RepeatsKeys: true}.Tree([]byte(text))
	require.NoError(t, err)
	return codecs.Constraint{JSONSchema: tree.(jsontree.Object)}
}

func start(ctx context.Context, c *Compiler, spec codecs.Constraint) (sample.Constraint, error) {
	g, err := c.Compile(ctx, spec, "")
	if err != nil {
		return nil, err
	}
	return g.Start(ctx, false)
}

// briefly keeps a costly input from passing for a hang with the fuzzer, which waits 10 s.
func briefly(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	t.Cleanup(cancel)
	return ctx
}

func mustStart(t testing.TB, spec codecs.Constraint) sample.Constraint {
	t.Helper()
	c, err := start(t.Context(), newTestCompiler(), spec)
	require.NoError(t, err, "%v", spec)
	return c
}

func allowedTokens(t testing.TB, c sample.Constraint) (ids []int32, complete bool) {
	tokens, complete, err := c.Allowed()
	require.NoError(t, err)
	for i, word := range tokens {
		for ; word != 0; word &= word - 1 {
			ids = append(ids, int32(64*i+bits.TrailingZeros64(word)))
		}
	}
	return ids, complete
}

// follow feeds text byte by byte, and returns nil if a mask rules a byte out.
func follow(t testing.TB, c sample.Constraint, text string) sample.Constraint {
	for _, b := range []byte(text) {
		tokens, _, err := c.Allowed()
		require.NoError(t, err)
		if tokens[b/64]>>(b%64)&1 == 0 {
			return nil
		}
		c = c.After(int32(b))
	}
	return c
}

func accepts(t testing.TB, c sample.Constraint, text string) bool {
	if c = follow(t, c, text); c == nil {
		return false
	}
	_, complete := allowedTokens(t, c)
	return complete
}

// randomText picks among the allowed tokens, with a leaning towards those that
// close something. It fails the test at a dead end.
func randomText(t testing.TB, c sample.Constraint, random *rand.Rand) (text string, finished bool) {
	for range 600 {
		if _, _, err := c.Allowed(); errors.Is(err, context.DeadlineExceeded) || err != nil && strings.Contains(err.Error(), "exceeds the limit") {
			break
		}
		ids, complete := allowedTokens(t, c)
		if complete && (len(ids) == 0 || random.IntN(4) == 0) {
			return text, true
		}
		id := ids[random.IntN(len(ids))]
		for range random.IntN(8) {
			if !strings.ContainsAny(testTokens[id].Bytes, `"]},`) {
				id = ids[random.IntN(len(ids))]
			}
		}
		text, c = text+testTokens[id].Bytes, c.After(id)
	}
	return text, false
}

// newValidator is the independent judge.
func newValidator(schema string) (func(text string) error, error) {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(schema))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	if err := compiler.AddResource("urn:schema", document); err != nil {
		return nil, err
	}
	compiled, err := compiler.Compile("urn:schema")
	return func(text string) error {
		instance, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
		if err != nil {
			return err
		}
		return compiled.Validate(instance)
	}, err
}
