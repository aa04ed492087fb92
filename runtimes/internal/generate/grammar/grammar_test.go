package grammar

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
)

var patterns = []string{
	`(ab|c)*d?`, `^a{2,3}$`, `(?i)k[é-ü]\d`, `[^a]{0,2}`, `.*`, `(?s).+c`, `\pL\s\W`, `a^b|c$d|(^)*b`, `[\x{7f}-\x{10001}]`, `(a|)+|€`,
}

func TestRegexAgreesWithPackageRegexp(t *testing.T) {
	for _, pattern := range patterns {
		t.Run(pattern, func(t *testing.T) {
			c, judge := mustStart(t, codecs.Constraint{Regex: pattern}), regexp.MustCompile(`^(?:`+pattern+`)$`)
			random := rand.New(rand.NewPCG(1, 2))
			for range 100 {
				text, finished := randomText(t, c, random)
				require.True(t, !finished || utf8.ValidString(text) && judge.MatchString(text), "%q", text)
			}
			rapid.Check(t, func(r *rapid.T) {
				text := rapid.OneOf(rapid.StringOfN(rapid.SampledFrom([]rune("abcd\nKÉ1 €👋")), 0, 4, -1), rapid.StringN(1, 1, -1)).Draw(r, "text")
				require.Equal(r, judge.MatchString(text), accepts(t, c, text))
			})
		})
	}
	assert.True(t, accepts(t, mustStart(t, codecs.Constraint{Regex: `\u00e9\\u00e9\ud83d\udc4b[\u{1f44a}-\uD83D\uDC4C]\Q\u0041\E`}), `é\u00e9👋👋\u0041`))
}

func TestRegexRefusals(t *testing.T) {
	for pattern, want := range map[string]string{
		`(a`: `regex: missing closing ): "(a"`, `(?<!a)b`: "lookbehind is not", `(a)\1`: "invalid escape", `\ba`: `\b, \B`,
		`a^b`: "no text can satisfy it", `a{1001}`: "invalid repeat count",
		strings.Repeat(`a{1000}`, 500):         "exceeds the limit of 400000 states",
		strings.Repeat(`a`, maxPatternBytes+1): "exceed the limit of 32768",
	} {
		_, err := start(t.Context(), newTestCompiler(), codecs.Constraint{Regex: pattern})
		assert.ErrorContains(t, err, want)
	}
}

func FuzzRegex(f *testing.F) {
	for _, pattern := range patterns {
		f.Add(pattern)
	}
	compiler := newTestCompiler()
	f.Fuzz(func(t *testing.T, pattern string) {
		c, err := start(briefly(t), compiler, codecs.Constraint{Regex: pattern})
		if err != nil {
			return
		}
		if judge, err := regexp.Compile(`^(?:` + pattern + `)$`); err == nil && !strings.Contains(pattern, `\Q`) {
			text, finished := randomText(t, c, rand.New(rand.NewPCG(1, 2)))
			require.True(t, !finished || judge.MatchString(text), "%q", text)
		}
	})
}

func TestChoices(t *testing.T) {
	c := mustStart(t, codecs.Constraint{Choices: []string{"a", "a.c", "é€", ""}})
	for text, want := range map[string]bool{"a": true, "a.c": true, "é€": true, "": true, "abc": false, "a.": false, "é": false} {
		assert.Equal(t, want, accepts(t, c, text), text)
	}
}

// The trie, the shortcut for free text and the shared masks must all equal
// trying each token's bytes on the exact state.
func TestAMaskHoldsExactlyTheTokensThatCanBeRead(t *testing.T) {
	for _, c := range schemaCases {
		checkMasks(t, mustStart(t, schemaSpec(t, c.schema)), c.schema)
	}
}

func checkMasks(t *testing.T, constraint sample.Constraint, name string) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 5 {
		for p, steps := constraint.(*position), 0; steps < 100; steps++ {
			got, _ := allowedTokens(t, p)
			var want []int32
			budget := p.matcher.newBudget(t.Context())
			for id, token := range testTokens {
				s := p.state
				for i := 0; i < len(token.Bytes) && s != stuck; i++ {
					s = p.matcher.step(s, token.Bytes[i], budget)
				}
				if s != stuck && token.Usable {
					want = append(want, int32(id))
				}
			}
			if require.Equal(t, want, got, name); len(got) == 0 {
				break
			}
			p = p.After(got[random.IntN(len(got))]).(*position)
			allowedTokens(t, p) // Leaves no work behind to race with the next walk.
		}
	}
}

func TestLongBoundsShareTheirMasks(t *testing.T) {
	for schema, text := range map[string]string{
		`{"minLength": 500, "maxLength": 5000}`:      `"` + strings.Repeat("a", 1000),
		`{"pattern": "^[a-z]+$", "maxLength": 5000}`: `"` + strings.Repeat("a", 1000),
		`{"pattern": "^[a-z]{1,5000}$"}`:             `"` + strings.Repeat("a", 1000),
		`{"items": {"const": 1}, "maxItems": 5000}`:  `[` + strings.Repeat("1,", 500),
	} {
		c, masks := mustStart(t, schemaSpec(t, schema)), map[*mask]bool{}
		for _, char := range text {
			c = follow(t, c, string(char))
			allowedTokens(t, c)
			masks[c.(*position).mask] = true
		}
		assert.Less(t, len(masks), 50, schema)
	}
}

func TestAWarmConstraintNeedsNoWork(t *testing.T) {
	const text = `{"a": [1, "b"]}`
	c := mustStart(t, schemaSpec(t, `{}`))
	require.True(t, accepts(t, c, text))
	for _, char := range text {
		c = c.After(char)
		require.Nil(t, c.(*position).found)
	}
}

func TestABusyMatcherDoesNotHoldUpTheCaller(t *testing.T) {
	c := mustStart(t, codecs.Constraint{Regex: `ab`})
	m := c.(*position).matcher
	m.mu.Lock()
	c = c.After('a')
	assert.False(t, c.Ready())
	m.mu.Unlock()
	assert.True(t, accepts(t, c, "b"))
	assert.True(t, c.Ready())
}

func TestSequencesSurviveAMatcherThatKeepsForgetting(t *testing.T) {
	const schema = `{"items": {"anyOf": [{"$ref": "#"}, {"type": "string", "maxLength": 3}]}, "type": "array", "maxItems": 2}`
	validate, err := newValidator(schema)
	require.NoError(t, err)
	c := mustStart(t, schemaSpec(t, schema))
	m := c.(*position).matcher
	m.maxBytes = 20 << 10
	var walkers sync.WaitGroup
	for seed := range uint64(20) {
		walkers.Go(func() {
			text, finished := randomText(t, c, rand.New(rand.NewPCG(seed, 2)))
			assert.True(t, !finished || validate(text) == nil, text)
		})
	}
	walkers.Wait()
	assert.Greater(t, m.generation, 3)
}

func TestAmbiguityDoesNotMultiplyWithDepth(t *testing.T) {
	c := mustStart(t, schemaSpec(t, `{"anyOf": [{"items": {"$ref": "#"}}, {"items": {"$ref": "#"}, "maxItems": 9}]}`))
	assert.True(t, accepts(t, c, strings.Repeat("[", 200)+strings.Repeat("]", 200)))
}

func ambiguousSchema(count int) string {
	var branches []string
	for i := range count {
		branches = append(branches, fmt.Sprintf(`{"pattern": "^[ -~]*\\x%x[a-z]$", "maxLength": %d}`, '0'+i%64, 15+i/64))
	}
	return `{"anyOf": [` + strings.Join(branches, ",") + `]}`
}

func TestAnAmbiguousConstraintStopsAtALimit(t *testing.T) {
	c := mustStart(t, schemaSpec(t, ambiguousSchema(5000)))
	_, _, err := c.After('"').Allowed()
	assert.ErrorContains(t, err, "json_schema: finding the next tokens exceeds the limit of")
	assert.ErrorAs(t, err, new(*codecs.FieldError))
}

func TestCancellation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	c, err := start(ctx, newTestCompiler(), codecs.Constraint{Regex: `ab`})
	require.NoError(t, err)
	cancel()
	_, _, err = c.After('a').Allowed()
	assert.Equal(t, context.Canceled, err)
	_, err = newTestCompiler().Compile(ctx, codecs.Constraint{Regex: strings.Repeat(`a{1000}`, 50)}, "")
	assert.Equal(t, context.Canceled, err)
}

func TestTheCacheKeepsWhatWasUsedLast(t *testing.T) {
	c := newTestCompiler()
	compile := func(n int) *matcher {
		g, err := c.Compile(t.Context(), codecs.Constraint{Regex: strconv.Itoa(n)}, "")
		require.NoError(t, err)
		return g.matcher
	}
	first, second := compile(0), compile(1)
	for n := 2; n <= maxCached; n++ {
		require.Same(t, first, compile(0))
		compile(n)
	}
	assert.Len(t, c.cached, maxCached)
	assert.NotSame(t, second, compile(1))

	compile(0).found.Store(maxCachedBytes + 1)
	compile(1)
	assert.Len(t, c.cached, 1)
}

func TestConstraintsThatNeverStartCountAgainstTheCache(t *testing.T) {
	g, err := newTestCompiler().Compile(t.Context(), codecs.Constraint{Regex: strings.Repeat(`a{1000}`, 20)}, "")
	require.NoError(t, err)
	assert.Greater(t, g.matcher.size, 1<<20)
}

func TestLargeConstraintsAreRefusedWhileTooMuchIsHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, large := newTestCompiler(), codecs.Constraint{Regex: strings.Repeat(`a{1000}`, 30)}
		ctx, end := context.WithCancel(t.Context())
		first, err := start(ctx, c, codecs.Constraint{Regex: "a"})
		require.NoError(t, err)
		first.(*position).matcher.size = maxHeldBytes

		_, err = start(ctx, c, large)
		assert.ErrorIs(t, err, errBusy)
		_, err = start(ctx, c, codecs.Constraint{Regex: "b"})
		assert.NoError(t, err)
		_, err = start(runtimes.WithCaller(ctx, "another"), c, large)
		assert.NoError(t, err)

		end()
		synctest.Wait()
		assert.Empty(t, c.held)
		_, err = start(t.Context(), c, large)
		assert.NoError(t, err)
	})
}

func TestWhatIsKeptBelongsToACallerAndASalt(t *testing.T) {
	c := newTestCompiler()
	compile := func(caller, salt string) *matcher {
		g, err := c.Compile(runtimes.WithCaller(t.Context(), caller), codecs.Constraint{Regex: "secret"}, salt)
		require.NoError(t, err)
		return g.matcher
	}
	first := compile("a", "b")
	assert.Same(t, first, compile("a", "b"))
	for _, other := range []*matcher{compile("c", "b"), compile("a", "c"), compile("a", ""), compile("ab", "")} {
		assert.NotSame(t, first, other)
	}
}

func TestConstraintsInUseForgetWhatDoesNotFit(t *testing.T) {
	c := newTestCompiler()
	large, err := start(t.Context(), c, codecs.Constraint{Regex: "large"})
	require.NoError(t, err)
	large.(*position).matcher.found.Store(maxFoundBytes)
	small, err := start(t.Context(), c, codecs.Constraint{Regex: "small"})
	require.NoError(t, err)

	assert.Zero(t, large.(*position).matcher.found.Load())
	assert.NotZero(t, small.(*position).matcher.found.Load())
	assert.False(t, slices.ContainsFunc(large.(*position).state.next, func(s *state) bool { return s != nil }))
	assert.True(t, accepts(t, large, "large"))
}

func TestATokenMayLoseItsSpaceAtTheStart(t *testing.T) {
	tokens := []Token{{true, " ", ""}, {true, " yes", "yes"}, {true, "yes", "yes"}, {}}
	g, err := NewCompiler(func() []Token { return tokens }).Compile(t.Context(), codecs.Constraint{Choices: []string{"yes", "no"}}, "")
	require.NoError(t, err)
	allowed := func(c sample.Constraint) string { return fmt.Sprint(allowedTokens(t, c)) }

	opening, err := g.Start(t.Context(), true)
	require.NoError(t, err)
	assert.Equal(t, "[0 1 2] false", allowed(opening))
	assert.Equal(t, "[0 1 2] false", allowed(opening.After(3)), "a forced special token")
	assert.Equal(t, "[2] false", allowed(opening.After(0)))
	assert.Equal(t, "[] true", allowed(opening.After(1)))

	continuing, err := g.Start(t.Context(), false)
	require.NoError(t, err)
	assert.Equal(t, "[2] false", allowed(continuing))
}

func TestAVocabularyThatCannotSpellTheText(t *testing.T) {
	tokens := slices.Clone(testTokens[:256])
	tokens['{'].Usable = false
	_, err := start(t.Context(), NewCompiler(func() []Token { return tokens }), schemaSpec(t, `{"type": "object"}`))
	assert.EqualError(t, err, `json_schema: this model has no token for what must come next, such as "{"`)
}
