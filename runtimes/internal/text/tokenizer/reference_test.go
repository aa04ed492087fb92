package tokenizer

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The records built here mirror those of testdata/reference.py.

func TestSmallModelsMatchTransformers(t *testing.T) {
	for _, name := range smallModels(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			compareWithReference(t, loadSmall(t, name), name, false)
		})
	}
}

func smallModels(t testing.TB) (names []string) {
	entries, err := os.ReadDir("testdata/models")
	require.NoError(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func smallFolder(name string) folder {
	return func(file string) ([]byte, error) { return os.ReadFile(filepath.Join("testdata/models", name, file)) }
}

func loadSmall(t testing.TB, name string) *Tokenizer {
	tok, err := Load(smallFolder(name))
	require.NoError(t, err)
	return tok
}

func awkwardStrings(t testing.TB) (texts []string) {
	file, err := os.Open("testdata/strings.json.gz")
	require.NoError(t, err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	require.NoError(t, err)
	require.NoError(t, json.NewDecoder(unzipped).Decode(&texts))
	require.Len(t, texts, 2000)
	return texts
}

func sweepStrings() (texts []string) {
	for start := rune(0); start < 0x30000; start += 1024 {
		if !utf8.ValidRune(start) {
			continue
		}
		var text strings.Builder
		for r := start; r < start+1024; r++ {
			fmt.Fprintf(&text, "a%[1]c1 %[1]c\u0323 ª%[1]c.", r)
		}
		texts = append(texts, text.String())
	}
	return texts
}

// compareWithReference checks the awkward strings and, if asked and recorded, the slower sweep of code points.
func compareWithReference(t *testing.T, tok *Tokenizer, name string, sweep bool) {
	data, err := os.ReadFile(filepath.Join("testdata/expected", name+".txt"))
	require.NoError(t, err)
	texts := awkwardStrings(t)
	if sweep && bytes.Count(data, []byte("\n")) > len(texts)+1 {
		texts = slices.Concat(texts, sweepStrings())
	}
	compareWithSummary(t, tok, name, data, texts)
}

func compareWithSummary(t *testing.T, tok *Tokenizer, name string, data []byte, texts []string) {
	header, rest, _ := strings.Cut(string(data), "\n")
	facts := []int{tok.VocabSize(), tok.ModelMaxLength()}
	for _, role := range []func() (int32, bool){tok.BOS, tok.EOS, tok.Pad, tok.Mask, tok.Unknown} {
		id, ok := role()
		if !ok {
			id = -1
		}
		facts = append(facts, int(id))
	}
	for _, flag := range []bool{tok.TruncatesLeft(), tok.GivesTypeIDs()} {
		facts = append(facts, map[bool]int{true: 1}[flag])
	}
	described, roles := numbers(facts), tok.SpecialTokens()
	for _, role := range slices.Sorted(maps.Keys(roles)) {
		described += " " + role + "=" + roles[role]
	}
	assert.Equal(t, header, described, "size, length limit, BOS, EOS, pad, mask, unknown, truncates left, gives type ids, roles")

	sums, awkward := strings.Fields(rest), awkwardStrings(t)
	require.GreaterOrEqual(t, len(sums), len(texts))
	var mismatches []int
	for i, text := range texts {
		got := record(t, tok, awkward, i, text)
		if fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(got))) == sums[i] {
			continue
		}
		if mismatches = append(mismatches, i); len(mismatches) == 1 {
			t.Logf("%+.200q differs from `reference.py %s %d`:\n%.2000s", text, name, i, got)
		}
	}
	assert.Empty(t, mismatches, "%d of %d strings differ", len(mismatches), len(texts))
}

func numbers[T int | int8 | int32](values []T) string {
	var text []byte
	for _, value := range values {
		text = append(strconv.AppendInt(text, int64(value), 10), ' ')
	}
	return strings.TrimSuffix(string(text), " ")
}

func describe(e Encoding, texts ...string) []string {
	for sequence, text := range texts {
		e.charOffsets(sequence, text)
	}
	var offsets []int
	mask := make([]int, len(e.IDs))
	for i, span := range e.Offsets {
		offsets = append(offsets, span.Start, span.End)
		if e.SpecialMask[i] {
			mask[i] = 1
		}
	}
	return []string{numbers(e.IDs), numbers(offsets), numbers(e.TypeIDs), numbers(mask), numbers(e.WordIDs), numbers(e.SequenceIDs)}
}

func record(t *testing.T, tok *Tokenizer, awkward []string, index int, text string) string {
	encoding := must(tok.Encode(text, true))
	ids := encoding.IDs
	lines := append(describe(encoding, text), numbers(must(tok.IDs(text, false))))
	if index >= len(awkward) {
		return strings.Join(lines, "\n")
	}
	require.True(t, slices.Equal(ids, must(tok.IDs(text, true))), "IDs differs from Encode on %q", text)
	lines = append(lines, tok.Decode(ids, false), CleanUpSpaces(tok.Decode(ids, true)))
	if lines = append(lines, tok.Decode(ids, false)); tok.CleansUpSpaces() {
		lines[len(lines)-1] = CleanUpSpaces(lines[len(lines)-1])
	}
	damaged := slices.Clone(ids)
	for i, id := range ids {
		if (i+index)%5 == 0 {
			damaged[i] = int32((int(id)*31 + index) % (tok.VocabSize() + 9))
		}
	}
	for _, sequence := range [][]int32{ids, damaged} {
		split := index % (len(sequence) + 1)
		lines = append(lines, streamed(t, tok.NewStream(sequence[:split], index%2 == 0), sequence[split:]))
	}
	if index%4 == 0 {
		lines = append(lines, describe(must(tok.EncodePair(text, awkward[index+1], true)), text, awkward[index+1])...)
		lines = append(lines, describeWindows(t, tok, awkward, index)...)
	}
	return strings.Join(lines, "\n")
}

func streamed(t testing.TB, stream *Stream, ids []int32) string {
	var text strings.Builder
	for _, id := range ids {
		piece := stream.Next(id)
		if !utf8.ValidString(piece) {
			t.Fatalf("piece %q splits a character", piece)
		}
		text.WriteString(piece)
	}
	return text.String() + stream.Flush()
}

func describeWindows(t *testing.T, tok *Tokenizer, awkward []string, index int) (lines []string) {
	n, texts := index/4, []string{fmt.Sprintf("%.50s", awkward[index]), fmt.Sprintf("%.50s", awkward[index+1])}
	if n%7 == 0 {
		texts = texts[:1]
	}
	limit := Truncation{MaxLength: 20 + n%41, Strategy: Strategy(n % 3), Stride: n % 5, KeepEnd: n%2 == 1}
	windows, count, err := tok.EncodeWindows(limit, true, texts...)
	if err != nil {
		return []string{"refused"}
	}
	all := slices.Collect(windows)
	require.Len(t, all, count)
	for i, window := range all {
		const typeIDs, sequenceIDs = 2, 5 // which the reference loses after the first window
		described := describe(window, texts...)
		if i > 0 {
			described[typeIDs] = ""
			if !slices.Contains(window.SpecialMask, true) {
				described[sequenceIDs] = ""
			}
		}
		lines = append(lines, described...)
	}
	return lines
}

// charOffsets converts the offsets of the tokens that came from text, the given
// sequence of e, from bytes to characters, as Python counts them.
func (e *Encoding) charOffsets(sequence int, text string) {
	atByte, atChar := 0, 0
	convert := func(offset int) int {
		offset = min(offset, len(text))
		if offset >= atByte {
			atChar += utf8.RuneCountInString(text[atByte:offset])
		} else {
			atChar -= utf8.RuneCountInString(text[offset:atByte])
		}
		atByte = offset
		return atChar
	}
	var last, converted Span // many tokens can share one long span
	for i, span := range e.Offsets {
		if int(e.SequenceIDs[i]) != sequence {
			continue
		}
		if span != last {
			last, converted = span, Span{convert(span.Start), convert(span.End)}
		}
		e.Offsets[i] = converted
	}
}
