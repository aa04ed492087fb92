package quant

import "math"

// Levels are what codes of 4 bits stand for, in rising order and within ±45.
type Levels [16]int8

var (
	// EvenLevels are evenly spaced.
	EvenLevels = Levels{-8, -7, -6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7}
	// NormalLevels suit normally distributed weights, as mixed ones are. Lloyd's
	// algorithm found them, with each block's scale searched for as it is here.
	NormalLevels = Levels{-45, -35, -28, -22, -17, -12, -7, -3, 1, 5, 9, 13, 17, 23, 29, 37}
)

// nibbles rounds the weights of the layers that read one input.
type nibbles struct {
	levels Levels
	// The code and the level that are nearest to v are at index 2v+128.
	codes   [256]byte
	nearest [256]float32
	blocks  []blockCosts
}

// blockCosts are what errors cost in one block, as [matrix.decompose] gives them.
type blockCosts struct {
	feedback   [Block][Block]float32
	importance [Block]float32
}

// Nibbles rounds to 4 bits. It searches for each block's scale, and then rounds the block's
// weights in turn, each making up for the errors before it, as in GPTQ. The moments are
// those of the inputs before they are mixed with these factors.
func Nibbles(levels Levels, moments Moments, factors []float32) Rounding {
	r := newNibbles(levels, moments, factors, true)
	return func(row, scales []float32, codes []byte) error {
		mix(row, factors)
		return r.round(row, scales, codes)
	}
}

// UnmixedNibbles is [Nibbles] for inputs that are multiplied by their factors, and no more.
func UnmixedNibbles(levels Levels, moments Moments, factors []float32) Rounding {
	r := newNibbles(levels, moments, factors, false)
	return func(row, scales []float32, codes []byte) error {
		for i, factor := range factors {
			row[i] /= factor
		}
		return r.round(row, scales, codes)
	}
}

func newNibbles(levels Levels, moments Moments, factors []float32, mixes bool) *nibbles {
	r := &nibbles{levels: levels}
	code := 0
	for i := range r.codes {
		if code+1 < len(levels) && i-128 >= int(levels[code])+int(levels[code+1]) {
			code++
		}
		r.codes[i], r.nearest[i] = byte(code), float32(levels[code])
	}
	for block, m := range moments.matrices() {
		if m.scale(factors[block*Block:]); mixes {
			m.mix()
		}
		feedback, importance := m.decompose()
		r.blocks = append(r.blocks, blockCosts{feedback, importance})
	}
	return r
}

func (r *nibbles) round(row, scales []float32, codes []byte) error {
	var unit float64
	for block := range scales {
		weights := *(*[Block]float32)(row[block*Block:])
		extreme, finite := extremeOf(weights[:])
		if !finite {
			return notFinite(4)
		}
		if scales[block] = 0; extreme != 0 {
			for i := range weights {
				weights[i] /= extreme
			}
			scales[block] = extreme * r.searchScale(&weights, &r.blocks[block].importance)
		}
		unit = max(unit, math.Abs(float64(scales[block]))/WholeFraction)
	}
	for block, scale := range scales {
		if scale != 0 {
			scales[block] = float32(math.Copysign(max(1, math.Round(math.Abs(float64(scale))/unit))*unit, float64(scale)))
			r.roundInTurn((*[Block]float32)(row[block*Block:]), scales[block], &r.blocks[block].feedback, (*[Block]byte)(codes[block*Block:]))
		}
	}
	return nil
}

// searchScale takes weights whose largest is 1, and tries that at about the lowest
// level and about the highest. Each try's scale is the best for the levels that it picks.
func (r *nibbles) searchScale(weights, importance *[Block]float32) (best float32) {
	var mostExplained float32
	for _, end := range [...]int8{r.levels[0], r.levels[len(r.levels)-1]} {
		for _, reach := range [...]float32{0.88, 0.94, 1, 1.06, 1.12} {
			toIndex := 2 * reach * float32(end)
			var along, length float32
			for i, w := range weights {
				level := r.nearest[uint8(int32(w*toIndex+128))]
				weighted := importance[i] * level
				along, length = along+weighted*w, length+weighted*level
			}
			if explained := along * along / length; explained > mostExplained {
				best, mostExplained = along/length, explained
			}
		}
	}
	return best
}

// roundInTurn moves each weight by what best offsets the errors so far, and rounds it.
func (r *nibbles) roundInTurn(weights *[Block]float32, scale float32, feedback *[Block][Block]float32, codes *[Block]byte) {
	var missed [Block]float32
	toIndex := 2 / scale
	for j, w := range weights {
		aim := w
		for i, share := range feedback[j][:j] {
			aim += share * missed[i]
		}
		index := min(max(int32(aim*toIndex+128), 0), 255)
		codes[j], missed[j] = r.codes[index], w-scale*r.nearest[index]
	}
}
