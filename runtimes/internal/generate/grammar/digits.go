package grammar

import (
	"fmt"
	"math/big"
	"strings"
)

type digitBuilder struct {
	*builder
	numerals
	next  nodeID
	built map[digitRun]nodeID
}

// digitRun is the rest of a number, whose digits lie between two runs of the same length.
type digitRun struct {
	low, high string
	// remainder is what those digits must leave for the whole to be a multiple, or else missed.
	remainder int64
}

const missed = -1

// magnitudes takes the numbers from low to high, which are not negative and are
// in units of the last place.
func (d *digitBuilder) magnitudes(low, high *big.Int) nodeID {
	var forks []nodeID
	least := new(big.Int)
	for width := d.places + 1; least.Cmp(high) <= 0; width++ {
		past := powerOfTen(width)
		if from, to := larger(low, least), smaller(high, new(big.Int).Sub(past, big.NewInt(1))); from.Cmp(to) <= 0 {
			forks = append(forks, d.digits(digitRun{fmt.Sprintf("%0*d", width, from), fmt.Sprintf("%0*d", width, to), 0}))
		}
		least = past
	}
	return d.either(forks...)
}

// digits lets zeros at the end of the fraction be left out.
func (d *digitBuilder) digits(run digitRun) nodeID {
	low, high := run.low, run.high
	mayEnd := (run.remainder == 0) != d.avoids
	if low == "" && mayEnd {
		return d.next
	} else if low == "" || run.remainder == missed && !d.avoids {
		return never
	} else if id, known := d.built[run]; known {
		return id
	}
	d.spend(len(low))
	zeros, nines := strings.Repeat("0", len(low)-1), strings.Repeat("9", len(low)-1)
	var after [10]nodeID
	for digit := low[0]; digit <= high[0]; digit++ {
		rest := digitRun{zeros, nines, d.remainderAfter(run, digit)}
		if digit == low[0] {
			rest.low = low[1:]
		}
		if digit == high[0] {
			rest.high = high[1:]
		}
		after[digit-'0'] = d.digits(rest)
	}
	var forks []nodeID
	for first, last := 0, 0; first < len(after); first = last + 1 {
		for last = first; last+1 < len(after) && after[last+1] == after[first]; {
			last++
		}
		forks = append(forks, d.byteRange('0'+byte(first), '0'+byte(last), after[first]))
	}
	id := d.either(forks...)
	if len(low) == d.places {
		id = d.literal(".", id)
	}
	if len(low) <= d.places && low == "0"+zeros && mayEnd {
		id = d.either(id, d.next)
	}
	d.built[run] = id
	return id
}

func (d *digitBuilder) remainderAfter(run digitRun, digit byte) int64 {
	if run.remainder == missed || d.modulus == 1 {
		return run.remainder
	}
	worth, reach := int64(digit-'0')%d.modulus, int64(1)
	for range len(run.low) - 1 {
		worth, reach = worth*10%d.modulus, min(reach*10, d.modulus)
	}
	if remainder := (run.remainder - worth + d.modulus) % d.modulus; remainder < reach {
		return remainder
	}
	return missed
}
