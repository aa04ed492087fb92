package grammar

import (
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
)

// A number has at most these digits, which any int64 or float64 fits, unless its
// bounds call for more. A model could otherwise write digits without end.
const (
	maxWholeDigits    = 19
	maxFractionDigits = 17
	maxNumberBytes    = 400
	// exactDigits survive a float64.
	exactDigits = 15
)

// number must not be changed.
func (v *value) number() *big.Rat {
	if v.parsed != nil {
		return v.parsed
	}
	// An exponent must be checked before it is expanded.
	_, exponent, _ := strings.Cut(strings.ToLower(v.must(numbers, "a number").text), "e")
	power, _ := strconv.Atoi(exponent)
	if _, err := strconv.ParseFloat(v.text, 64); err != nil || len(v.text) > maxNumberBytes || power < -maxNumberBytes || power > maxNumberBytes {
		v.refuse("is outside the range of a 64-bit float")
	}
	v.parsed, _ = new(big.Rat).SetString(v.text)
	return v.parsed
}

type bound struct {
	at *big.Rat
	// side is the sign of a number that is inside, less at.
	side      int
	exclusive bool
}

type numberRange []bound

func (k keywords) numberRange() (r numberRange) {
	for _, keyword := range k.all("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum") {
		if keyword.kind == booleans {
			continue
		}
		// In draft 4, exclusiveMinimum is a flag on minimum.
		flag := keyword.parent.members["exclusiveM"+keyword.name[1:]]
		b := bound{keyword.number(), 1, strings.HasPrefix(keyword.name, "exclusive") || flag != nil && flag.text == "true"}
		if strings.HasSuffix(keyword.name, "aximum") {
			b.side = -1
		}
		r = append(r, b)
	}
	return r
}

func (r numberRange) has(n *big.Rat) bool {
	for _, b := range r {
		if side := n.Cmp(b.at); side != b.side && (side != 0 || b.exclusive) {
			return false
		}
	}
	return true
}

// isEmpty errs towards false.
func (r numberRange) isEmpty() bool {
	var low, high *bound
	for i, b := range r {
		if b.side > 0 && (low == nil || b.at.Cmp(low.at) > 0) {
			low = &r[i]
		} else if b.side < 0 && (high == nil || b.at.Cmp(high.at) < 0) {
			high = &r[i]
		}
	}
	return low != nil && high != nil && low.at.Cmp(high.at) >= 0 && !r.has(low.at)
}

// opposite is the keyword for the numbers that the bound leaves out.
func (b bound) opposite() string {
	switch {
	case b.side > 0 && b.exclusive:
		return "maximum"
	case b.side > 0:
		return "exclusiveMaximum"
	case b.exclusive:
		return "minimum"
	default:
		return "exclusiveMinimum"
	}
}

func powerOfTen(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

// innermost is the number nearest to the bound that is inside it, in units of
// its last decimal place.
func (b bound) innermost(places int) *big.Int {
	at, exclusive := b.at, b.exclusive
	if float, isExact := at.Float64(); places > 0 && (exclusive || at.IsInt() && !isExact) {
		// Most readers parse to a float64, which would round 0.99999999999999999 to 1, and 2^63-1.5 to 2^63.
		if inside := math.Nextafter(float, math.Inf(b.side)); !math.IsInf(inside, 0) {
			at, _ = new(big.Rat).SetString(strconv.FormatFloat(inside, 'e', -1, 64))
			exclusive = false
		}
	}
	floor, remainder := new(big.Int).DivMod(new(big.Int).Mul(at.Num(), powerOfTen(places)), at.Denom(), new(big.Int))
	if exact := remainder.Sign() == 0; exact && exclusive || !exact && b.side > 0 {
		floor.Add(floor, big.NewInt(int64(b.side)))
	}
	return floor
}

// unit is the least number that is a multiple of each multipleOf, or nil.
func (c *schemaCompiler) unit(k keywords) (unit *big.Rat) {
	for _, keyword := range k.all("multipleOf") {
		n := keyword.number()
		if unit != nil {
			n = new(big.Rat).Mul(n, new(big.Rat).SetInt(new(big.Rat).Quo(unit, n).Num()))
		}
		unit = n
		c.spend(unit.Num().BitLen() + unit.Denom().BitLen())
	}
	return unit
}

// numerals says how the numbers of a range are written.
type numerals struct {
	whole, places int
	// modulus, in units of the last place, divides each number or, with avoids, none.
	modulus int64
	avoids  bool
}

// maxModulus keeps the arithmetic on remainders within an int64.
const maxModulus = 1 << 56

func (c *schemaCompiler) numerals(k keywords, wanted types) numerals {
	n := numerals{whole: maxWholeDigits, modulus: 1}
	if wanted != integers {
		n.places = maxFractionDigits
	}
	unit := c.unit(k)
	if unit == nil && wanted == fractions {
		return numerals{exactDigits - 6, 6, 1e6, true}
	} else if unit == nil {
		return n
	}
	stepped, modulus := n, unit.Num()
	if wanted != integers {
		digits, _ := unit.FloatPrec()
		stepped.places = max(digits, 1)
		stepped.whole = max(exactDigits-stepped.places, 1)
		modulus = new(big.Rat).Mul(unit, new(big.Rat).SetInt(powerOfTen(stepped.places))).Num()
	}
	if !modulus.IsInt64() || modulus.Int64() > maxModulus || wanted == fractions {
		c.cannot(k.all("multipleOf")[0], "is too large, or applies only to numbers that are not integers")
		return n
	}
	stepped.modulus = modulus.Int64()
	return stepped
}

func (c *schemaCompiler) number(k keywords, wanted types) nodeID {
	var gaps []*big.Rat
	for _, v := range c.unlisted(k) {
		if v.kind == numbers {
			gaps = append(gaps, v.number())
		}
	}
	slices.SortFunc(gaps, (*big.Rat).Cmp)
	var forks []nodeID
	n, isFree := c.numerals(k, wanted), wanted == numbers && c.unit(k) == nil
	for i := range len(gaps) + 1 {
		bounds := k.numberRange()
		if i > 0 {
			bounds = append(bounds, bound{gaps[i-1], 1, true})
		}
		if i < len(gaps) {
			bounds = append(bounds, bound{gaps[i], -1, true})
		}
		forks = append(forks, c.within(bounds, n, isFree))
	}
	return c.either(forks...)
}

// within takes the numbers of a range. With isFree, they may have as many places as the bounds need.
func (c *schemaCompiler) within(bounds numberRange, n numerals, isFree bool) nodeID {
	hasExponent := isFree
	for _, b := range bounds {
		c.spend(b.at.Num().BitLen() + b.at.Denom().BitLen())
		if digits := len(new(big.Rat).Abs(b.at).FloatString(0)); b.at.Sign() == b.side && !n.avoids {
			n.whole = max(n.whole, digits+1)
		}
		if digits, _ := b.at.FloatPrec(); isFree {
			n.places = max(n.places, digits+2)
		}
		hasExponent = hasExponent && b.at.Sign() == 0
	}
	high := new(big.Int).Sub(powerOfTen(n.whole+n.places), big.NewInt(1))
	low := new(big.Int).Neg(high)
	for _, b := range bounds {
		if inside := b.innermost(n.places); b.side > 0 {
			low = larger(low, inside)
		} else {
			high = smaller(high, inside)
		}
	}
	return c.once(fmt.Sprint(low, high, n, hasExponent), func() nodeID {
		d := digitBuilder{builder: c.builder, numerals: n, next: done, built: map[digitRun]nodeID{}}
		if hasExponent {
			d.next = c.either(done, c.exponent())
		}
		negative := d.magnitudes(larger(new(big.Int).Neg(high), big.NewInt(1)), new(big.Int).Neg(low))
		return c.either(d.magnitudes(larger(low, new(big.Int)), high), c.literal("-", negative))
	})
}

func larger(a, b *big.Int) *big.Int {
	if a.Cmp(b) > 0 {
		return a
	}
	return b
}

func smaller(a, b *big.Int) *big.Int {
	if a.Cmp(b) < 0 {
		return a
	}
	return b
}

// exponent has at most two digits, so that the number stays a finite float64.
func (b *builder) exponent() nodeID {
	digits := b.byteRange('0', '9', b.either(done, b.byteRange('0', '9', done)))
	signed := b.either(digits, b.literal("+", digits), b.literal("-", digits))
	return b.either(b.literal("e", signed), b.literal("E", signed))
}
