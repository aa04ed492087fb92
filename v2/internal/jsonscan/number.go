package jsonscan

import (
	"bytes"
	"math"
	"strconv"
	"strings"
)

// Number is a JSON number, not yet rounded to any type.
type Number struct {
	// Text shares the Scanner's memory.
	Text []byte
	// The magnitude is mantissa × 10^exponent, unless long says that the
	// digits overflowed mantissa.
	mantissa uint64
	exponent int
	long     bool
}

const (
	maxMantissaDigits = 19
	// maxExponent is far outside any type's range, whatever digits precede it.
	maxExponent = math.MaxInt / 100
)

// exactPowers are the powers of ten that a float64 holds exactly.
var exactPowers = [...]float64{
	1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11,
	1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22,
}

func isDigit(c byte) bool { return c-'0' <= 9 }

// AtNumber reports whether Peek has found a number.
func (s *Scanner) AtNumber() bool {
	rest := s.data[s.pos:]
	return len(rest) > 0 && isDigit(rest[0]) || len(rest) > 1 && rest[0] == '-' && isDigit(rest[1])
}

// Number reads the number that AtNumber has found.
func (s *Scanner) Number() (Number, error) {
	data, first := s.data, s.pos
	if data[first] == '-' {
		first++
	}
	mantissa, end := readDigits(data, first, 0)
	digits, exponent := end-first, 0
	if digits > 1 && data[first] == '0' {
		return Number{}, s.errorAt(first, "a number cannot have a leading zero")
	}
	if end < len(data) && data[end] == '.' {
		fraction := end + 1
		if mantissa, end = readDigits(data, fraction, mantissa); end == fraction {
			return Number{}, s.missingDigit(end, "decimal point")
		}
		digits += end - fraction
		exponent = fraction - end
	}
	if digits > maxMantissaDigits && data[first] == '0' {
		digits = len(bytes.TrimLeft(data[first:end], "0."))
	}
	if end < len(data) && (data[end] == 'e' || data[end] == 'E') {
		var written int
		if written, end = readExponent(data, end+1); !isDigit(data[end-1]) {
			return Number{}, s.missingDigit(end, "exponent")
		}
		exponent += written
	}
	text := data[s.pos:end]
	s.pos = end
	return Number{Text: text, mantissa: mantissa, exponent: exponent, long: digits > maxMantissaDigits}, nil
}

func readDigits(data []byte, i int, mantissa uint64) (uint64, int) {
	for ; i < len(data) && isDigit(data[i]); i++ {
		mantissa = mantissa*10 + uint64(data[i]-'0')
	}
	return mantissa, i
}

func readExponent(data []byte, i int) (exponent, end int) {
	negative := i < len(data) && data[i] == '-'
	if negative || i < len(data) && data[i] == '+' {
		i++
	}
	for ; i < len(data) && isDigit(data[i]); i++ {
		exponent = min(exponent*10+int(data[i]-'0'), maxExponent)
	}
	if negative {
		return -exponent, i
	}
	return exponent, i
}

func (s *Scanner) missingDigit(at int, part string) error {
	if at == len(s.data) {
		return s.cutOff("inside a number")
	}
	return s.errorAt(at, "a number needs a digit after its %s", part)
}

// Negative reports whether the number has a minus sign.
func (n Number) Negative() bool { return n.Text[0] == '-' }

// Magnitude returns the absolute value if it is a whole number that fits,
// however it is spelled: 20, 20.0 or 2e1.
func (n Number) Magnitude() (uint64, bool) {
	if !n.long && (n.exponent == 0 || n.mantissa == 0) {
		return n.mantissa, true
	}
	written, _, _ := strings.Cut(strings.ToLower(string(n.Text)), "e")
	digits := strings.TrimLeft(strings.Replace(written, ".", "", 1), "-0")
	significant := strings.TrimRight(digits, "0")
	zeros := n.exponent + len(digits) - len(significant)
	if zeros < 0 || zeros > maxMantissaDigits {
		return 0, false
	}
	magnitude, err := strconv.ParseUint(significant+strings.Repeat("0", zeros), 10, 64)
	return magnitude, err == nil
}

// estimate is exactly rounded if the mantissa has at most 53 bits, and within
// two units in the last place otherwise.
func (n Number) estimate() (float64, bool) {
	if n.long || n.exponent <= -len(exactPowers) || n.exponent >= len(exactPowers) {
		return 0, false
	}
	f := float64(n.mantissa)
	if n.exponent < 0 {
		f /= exactPowers[-n.exponent]
	} else {
		f *= exactPowers[n.exponent]
	}
	if n.Negative() {
		f = -f
	}
	return f, true
}

// Float64 returns the nearest float64, or false if the number is too large.
func (n Number) Float64() (float64, bool) {
	if n.mantissa <= 1<<53 {
		if f, ok := n.estimate(); ok {
			return f, true
		}
	}
	f, err := strconv.ParseFloat(string(n.Text), 64)
	return f, err == nil
}

// Float32 returns the nearest float32, or false if the number is too large.
func (n Number) Float32() (float32, bool) {
	// Narrowing drops 29 bits. The estimate's error matters only when those
	// are next to the point halfway between two float32 values.
	const dropped, halfway, margin = 1<<29 - 1, 1 << 28, 4
	if f, ok := n.estimate(); ok && math.Abs(f) <= math.MaxFloat32 {
		if low := math.Float64bits(f) & dropped; low < halfway-margin || low > halfway+margin {
			return float32(f), true
		}
	}
	f, err := strconv.ParseFloat(string(n.Text), 32)
	return float32(f), err == nil
}

func (s *Scanner) numberValue() (any, error) {
	start := s.pos
	n, err := s.Number()
	if err != nil {
		return nil, err
	}
	if !bytes.ContainsAny(n.Text, ".eE") {
		if i, err := strconv.ParseInt(string(n.Text), 10, 64); err == nil {
			return i, nil
		}
		if u, ok := n.Magnitude(); ok && !n.Negative() {
			return u, nil
		}
	}
	f, ok := n.Float64()
	if !ok {
		return nil, s.errorAt(start, "the number %.40s is too large", n.Text)
	}
	return f, nil
}
