package tokenizer

import (
	"bytes"
	"math"
	"unicode"
	"unicode/utf8"
)

const (
	gpt2Regex   = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`
	llama3Regex = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
	qwenRegex   = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
	spacesRegex = ` {2,}`
)

// scanners stand in for the regular expressions that most models use, at a
// fraction of the cost.
var scanners = map[string]matcher{
	gpt2Regex:   scanning(gpt2Word),
	llama3Regex: scanning(func(text []byte) int { return llama3Word(text, 3) }),
	qwenRegex:   scanning(func(text []byte) int { return llama3Word(text, 1) }),
	spacesRegex: spaceRuns,
}

// scanning matches all of a text, word after word.
func scanning(wordLength func(text []byte) int) matcher {
	return func(text []byte, found func(start, end int)) {
		for at := 0; at < len(text); {
			end := at + wordLength(text[at:])
			found(at, end)
			at = end
		}
	}
}

type charClass uint8

const (
	classOther charClass = iota
	classLetter
	classNumber
	classSpace
	classEnd // of the text
)

func classOf(r rune) charClass {
	switch propertiesOf(r).category()[0] {
	case 'L':
		return classLetter
	case 'N':
		return classNumber
	}
	if unicode.IsSpace(r) {
		return classSpace
	}
	return classOther
}

var asciiClasses = func() (classes [utf8.RuneSelf]charClass) {
	for r := range rune(utf8.RuneSelf) {
		classes[r] = classOf(r)
	}
	return classes
}()

func classAt(text []byte, at int) (class charClass, size int) {
	switch {
	case at == len(text):
		return classEnd, 0
	case text[at] < utf8.RuneSelf:
		return asciiClasses[text[at]], 1
	}
	r, size := utf8.DecodeRune(text[at:])
	return classOf(r), size
}

// skipClass passes over at most limit runes of one class.
func skipClass(text []byte, at int, class charClass, limit int) int {
	for range limit {
		next, size := classAt(text, at)
		if next != class {
			break
		}
		at += size
	}
	return at
}

func gpt2Word(text []byte) int {
	if n := contractionLength(text, false); n > 0 {
		return n
	}
	class, size := classAt(text, 0)
	if text[0] == ' ' {
		if next, _ := classAt(text, size); next != classEnd {
			class = next
		}
	}
	end := skipClass(text, size, class, math.MaxInt)
	if class == classSpace {
		return withoutLastSpace(text, end)
	}
	return end
}

func llama3Word(text []byte, maxDigits int) int {
	if n := contractionLength(text, true); n > 0 {
		return n
	}
	class, size := classAt(text, 0)
	next, _ := classAt(text, size)
	switch {
	case class == classNumber:
		return skipClass(text, 0, classNumber, maxDigits)
	case class == classLetter, next == classLetter && !isNewline(text[0]):
		return skipClass(text, size, classLetter, math.MaxInt)
	case class == classOther, next == classOther && text[0] == ' ':
		end := skipClass(text, size, classOther, math.MaxInt)
		for end < len(text) && isNewline(text[end]) {
			end++
		}
		return end
	}
	end := skipClass(text, size, classSpace, math.MaxInt)
	for i := end; i > 0; i-- {
		if isNewline(text[i-1]) {
			return i
		}
	}
	return withoutLastSpace(text, end)
}

func isNewline(b byte) bool { return b == '\r' || b == '\n' }

// withoutLastSpace leaves the last of several spaces to the word that follows.
func withoutLastSpace(text []byte, end int) int {
	if _, size := utf8.DecodeLastRune(text[:end]); end < len(text) && end > size {
		return end - size
	}
	return end
}

var contractions = bytes.Fields([]byte("'s 't 're 've 'm 'll 'd"))

func contractionLength(text []byte, anyCase bool) int {
	const longS = "'ſ" // folds to 's
	if text[0] != '\'' {
		return 0
	}
	for _, c := range contractions {
		if bytes.HasPrefix(text, c) || anyCase && len(text) >= len(c) && bytes.EqualFold(text[:len(c)], c) {
			return len(c)
		}
	}
	if anyCase && bytes.HasPrefix(text, []byte(longS)) {
		return len(longS)
	}
	return 0
}

// wordsAndSymbols matches \w+|[^\w\s]+.
func wordsAndSymbols(text []byte, found func(start, end int)) {
	for at := 0; at < len(text); {
		first, size := utf8.DecodeRune(text[at:])
		if !unicode.IsSpace(first) {
			size = bytes.IndexFunc(text[at:], func(r rune) bool {
				return unicode.IsSpace(r) || has(r, wordChar) != has(first, wordChar)
			})
			if size < 0 {
				size = len(text) - at
			}
			found(at, at+size)
		}
		at += size
	}
}

// spaceRuns matches " {2,}", which SentencePiece models collapse.
func spaceRuns(text []byte, found func(start, end int)) {
	for at := 0; ; {
		i := bytes.Index(text[at:], []byte("  "))
		if i < 0 {
			return
		}
		start := at + i
		at = len(text) - len(bytes.TrimLeft(text[start:], " "))
		found(start, at)
	}
}
