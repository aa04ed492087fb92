package grammar

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
)

// A number has at most these digits, which any int64 or float64 fits, unless its
// bounds call for more. A model could otherwise write digits without end.
const (
	maxWholeDigits    = 19
	maxFractionDigits = 17
	maxNumberBytes    = 400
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
		b := bound{keyword.number(), 1, strings.HasPrefix(keyword.name, "exclusive")}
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

func powerOfTen(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

// innermost is the number nearest to the bound that is inside it, in units of
// its last decimal place.
func (b bound) innermost(places int) *big.Int {
	at, exclusive := b.at, b.exclusive
	if float, _ := at.Float64(); exclusive && places > 0 {
		// Most readers parse to a float64, which would round 0.99999999999999999 to 1.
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

func (c *schemaCompiler) number(k keywords, fractional bool) nodeID {
	bounds := k.numberRange()
	whole, places := maxWholeDigits, 0
	if fractional {
		places = maxFractionDigits
	}
	for _, b := range bounds {
		c.spend(b.at.Num().BitLen() + b.at.Denom().BitLen())
		if digits := len(new(big.Rat).Abs(b.at).FloatString(0)); b.at.Sign() == b.side {
			whole = max(whole, digits+1)
		}
		if digits, _ := b.at.FloatPrec(); fractional {
			places = max(places, digits+2)
		}
	}
	high := new(big.Int).Sub(powerOfTen(whole+places), big.NewInt(1))
	low := new(big.Int).Neg(high)
	for _, b := range bounds {
		if n := b.innermost(places); b.side > 0 {
			low = larger(low, n)
		} else {
			high = smaller(high, n)
		}
	}
	key := fmt.Sprint(low, high, places, len(bounds) == 0)
	if _, known := c.numbers[key]; !known {
		end := done
		if fractional && len(bounds) == 0 {
			end = c.either(done, c.exponent())
		}
		negative := c.magnitudes(larger(new(big.Int).Neg(high), big.NewInt(1)), new(big.Int).Neg(low), places, end)
		c.numbers[key] = c.either(c.magnitudes(larger(low, new(big.Int)), high, places, end), c.literal("-", negative))
	}
	return c.numbers[key]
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

// magnitudes takes the numbers from low to high, which are not negative and are
// in units of the last of so many decimal places.
func (b *builder) magnitudes(low, high *big.Int, places int, next nodeID) nodeID {
	d := digitBuilder{builder: b, places: places, next: next, built: map[[2]string]nodeID{}}
	var forks []nodeID
	least := new(big.Int)
	for width := places + 1; least.Cmp(high) <= 0; width++ {
		past := powerOfTen(width)
		if from, to := larger(low, least), smaller(high, new(big.Int).Sub(past, big.NewInt(1))); from.Cmp(to) <= 0 {
			forks = append(forks, d.between(fmt.Sprintf("%0*d", width, from), fmt.Sprintf("%0*d", width, to)))
		}
		least = past
	}
	return b.either(forks...)
}

type digitBuilder struct {
	*builder
	places int
	next   nodeID
	built  map[[2]string]nodeID
}

// between takes the rest of a number, whose digits lie between two runs of the
// same length. Zeros at the end of the fraction may be left out.
func (d *digitBuilder) between(low, high string) nodeID {
	if low == "" {
		return d.next
	} else if id, known := d.built[[2]string{low, high}]; known {
		return id
	}
	d.spend(len(low))
	zeros, nines := strings.Repeat("0", len(low)-1), strings.Repeat("9", len(low)-1)
	first, last := low[0], high[0]
	var forks []nodeID
	if first == last {
		forks = append(forks, d.byteRange(first, last, d.between(low[1:], high[1:])))
	} else {
		if low[1:] != zeros {
			forks, first = append(forks, d.byteRange(first, first, d.between(low[1:], nines))), first+1
		}
		if high[1:] != nines {
			forks, last = append(forks, d.byteRange(last, last, d.between(zeros, high[1:]))), last-1
		}
		if first <= last {
			forks = append(forks, d.byteRange(first, last, d.between(zeros, nines)))
		}
	}
	id := d.either(forks...)
	if len(low) == d.places {
		id = d.literal(".", id)
	}
	if len(low) <= d.places && low == "0"+zeros {
		id = d.either(id, d.next)
	}
	d.built[[2]string{low, high}] = id
	return id
}
