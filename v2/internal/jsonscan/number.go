package jsonscan

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"
	"strings"
	"unsafe"
)

// decimal is a number not yet rounded to any type. It has no more than four
// fields, so that the compiler keeps it in registers.
type decimal struct {
	// The magnitude is mantissa × 10^exponent, unless long says that the
	// digits overflowed mantissa.
	mantissa uint64
	exponent int
	// sign is 1 for a minus. As a number it needs no branch, which random
	// data would mispredict half of the time.
	sign uint8
	long bool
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

var wordPowers = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8}

// Integer reads the number that Peek has found, if it is a whole one from
// -below to above, however it is spelled: 20, 20.0 or 2e1. The result is in
// two's complement. Like Float32 and Float64, it reads nothing if it fails.
func (s *Scanner) Integer(below, above uint64) (uint64, bool) {
	d, end, ok := scanDecimal(s.data, s.pos)
	magnitude := d.mantissa
	if ok && (d.long || d.exponent != 0 && magnitude != 0) {
		magnitude, ok = wholeMagnitude(string(s.data[s.pos:end]), d.exponent)
	}
	value, limit := magnitude, above
	if d.sign != 0 {
		value, limit = -magnitude, below
	}
	if !ok || magnitude > limit {
		return 0, false
	}
	s.pos = end
	return value, true
}

// Float64 reads the nearest float64, unless the number is too large.
func (s *Scanner) Float64() (float64, bool) {
	d, end, ok := scanDecimal(s.data, s.pos)
	if !ok {
		return 0, false
	}
	if f, ok := d.estimate(); ok && d.mantissa <= 1<<53 {
		s.pos = end
		return f, true
	}
	return s.slowFloat(end, 64)
}

// Float32 reads the nearest float32, unless the number is too large.
func (s *Scanner) Float32() (float32, bool) {
	d, end, ok := scanDecimal(s.data, s.pos)
	if !ok {
		return 0, false
	}
	// Narrowing drops 29 bits. The estimate's error matters only when those
	// are next to the point halfway between two float32 values.
	const dropped, halfway, margin = 1<<29 - 1, 1 << 28, 4
	if f, ok := d.estimate(); ok && math.Abs(f) <= math.MaxFloat32 && math.Float64bits(f)&dropped-(halfway-margin) > 2*margin {
		s.pos = end
		return float32(f), true
	}
	f, ok := s.slowFloat(end, 32)
	return float32(f), ok
}

func (s *Scanner) slowFloat(end, bitSize int) (float64, bool) {
	// ParseFloat keeps no reference to its text, so the text needs no copy.
	f, err := strconv.ParseFloat(unsafe.String(&s.data[s.pos], end-s.pos), bitSize)
	if err != nil {
		return 0, false
	}
	s.pos = end
	return f, true
}

// estimate is exactly rounded if the mantissa has at most 53 bits, and within
// two units in the last place otherwise.
func (d decimal) estimate() (float64, bool) {
	f := float64(d.mantissa)
	switch {
	case d.long || d.exponent <= -len(exactPowers) || d.exponent >= len(exactPowers):
		return 0, false
	case d.exponent < 0:
		f /= exactPowers[-d.exponent]
	default:
		f *= exactPowers[d.exponent]
	}
	return math.Float64frombits(math.Float64bits(f) | uint64(d.sign)<<63), true
}

func wholeMagnitude(text string, exponent int) (uint64, bool) {
	written, _, _ := strings.Cut(strings.ToLower(text), "e")
	digits := strings.TrimLeft(strings.Replace(written, ".", "", 1), "-0")
	significant := strings.TrimRight(digits, "0")
	zeros := exponent + len(digits) - len(significant)
	if zeros < 0 || zeros > maxMantissaDigits {
		return 0, false
	}
	magnitude, err := strconv.ParseUint(significant+strings.Repeat("0", zeros), 10, 64)
	return magnitude, err == nil
}

// scanDecimal reads the number at data[start]. If that fails, end is where.
func scanDecimal(data []byte, start int) (d decimal, end int, ok bool) {
	if start == len(data) {
		return d, start, false
	}
	var sign uint8
	if data[start] == '-' {
		sign = 1
	}
	d.sign = sign
	first := start + int(sign)
	for end = first; end < len(data) && isDigit(data[end]); end++ {
		d.mantissa = d.mantissa*10 + uint64(data[end]-'0')
	}
	digits := end - first
	if digits == 0 || digits > 1 && data[first] == '0' {
		return d, first, false
	}
	if end < len(data) && data[end] == '.' {
		fraction := end + 1
		if d.mantissa, end = scanFraction(data, fraction, d.mantissa); end == fraction {
			return d, end, false
		}
		digits += end - fraction
		d.exponent = fraction - end
	}
	if digits > maxMantissaDigits {
		d.long = data[first] != '0' || len(bytes.TrimLeft(data[first:end], "0.")) > maxMantissaDigits
	}
	if end < len(data) && (data[end] == 'e' || data[end] == 'E') {
		var written int
		if written, end = scanExponent(data, end+1); !isDigit(data[end-1]) {
			return d, end, false
		}
		d.exponent += written
	}
	return d, end, true
}

// scanFraction appends the digits at data[i] to mantissa, eight at a time.
func scanFraction(data []byte, i int, mantissa uint64) (uint64, int) {
	const ones = 0x0101010101010101
	for ; i+8 <= len(data); i += 8 {
		word := binary.LittleEndian.Uint64(data[i:]) ^ '0'*ones
		// Adding 0x76 sets the top bit of each byte that is 10 or more.
		count := bits.TrailingZeros64((word+0x76*ones|word)&(0x80*ones)) / 8
		word <<= 64 - 8*uint(count)
		word = (word*10 + word>>8) & 0x00ff00ff00ff00ff
		word = (word*100 + word>>16) & 0x0000ffff0000ffff
		word = (word*10000 + word>>32) & 0xffffffff
		mantissa = mantissa*wordPowers[count] + word
		if count < 8 {
			return mantissa, i + count
		}
	}
	for ; i < len(data) && isDigit(data[i]); i++ {
		mantissa = mantissa*10 + uint64(data[i]-'0')
	}
	return mantissa, i
}

func scanExponent(data []byte, i int) (exponent, end int) {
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

func isDigit(c byte) bool { return c-'0' <= 9 }

// AtNumber reports whether Peek has found the start of a number.
func (s *Scanner) AtNumber() bool {
	rest := s.Rest()
	return len(rest) > 0 && isDigit(rest[0]) || len(rest) > 1 && rest[0] == '-' && isDigit(rest[1])
}

func (s *Scanner) numberError(at int) error {
	switch {
	case at == len(s.data):
		return s.cutOff("inside a number")
	case s.data[at] == '0':
		return s.errorAt(at, "a number cannot have a leading zero")
	}
	return s.errorAt(at, "a number needs a digit after %q", s.data[at-1])
}

func (s *Scanner) numberValue() (any, error) {
	d, end, ok := scanDecimal(s.data, s.pos)
	if !ok {
		return nil, s.numberError(end)
	}
	text := s.data[s.pos:end]
	if !bytes.ContainsAny(text, ".eE") {
		if n, ok := s.Integer(-math.MinInt64, math.MaxUint64); ok && (d.sign != 0 || n <= math.MaxInt64) {
			return int64(n), nil
		} else if ok {
			return n, nil
		}
	}
	if f, ok := s.Float64(); ok {
		return f, nil
	}
	return nil, s.errorAt(s.pos, "the number %.40s is too large", text)
}
