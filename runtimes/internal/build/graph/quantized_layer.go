package graph

import (
	"encoding/binary"
	"math"

	"github.com/ortserve/ortserve/runtimes/internal/build/quant"
)

// These repeat kernels/quantized.h, which describes the layout and the reasons for it.
const (
	planesPerHalf   = 4
	levelTableBytes = 64
)

// quantizedLayer is a dense layer's weights as our QuantizedProduct reads them.
type quantizedLayer struct {
	bytes                    []byte
	bits, blocks, planePitch int
}

// newQuantizedLayer is all zeros. With 4 bits, levels are what the codes stand for.
func newQuantizedLayer(outputs, inputs, bits int, levels quant.Levels) quantizedLayer {
	panels, l := parts(outputs, panelWidth), quantizedLayer{bits: bits, blocks: parts(inputs, quant.Block)}
	l.planePitch = (panels*l.blocks*halfPanel*bits+511)/1024*1024 + 512
	l.bytes = make([]byte, l.scalesAt(panels))
	for i := range levelTableBytes {
		l.bytes[i] = byte(int(levels[i%len(levels)]) + quant.LevelOffset)
	}
	return l
}

func (l quantizedLayer) scalesAt(panel int) int {
	return levelTableBytes + 2*planesPerHalf*l.planePitch + panel*panelWidth*(4+l.blocks)
}

// set stores one output's weights: a scale for each block, and a code for each of
// the blocks' inputs. Different outputs may be set at once.
func (l quantizedLayer) set(output int, scales []float32, codes []byte) {
	const group = 4
	panel, column := output/panelWidth, output%panelWidth
	l.setScales(l.bytes[l.scalesAt(panel):], column, scales)
	for plane := range planesPerHalf {
		start := levelTableBytes + (column/halfPanel*planesPerHalf+plane)*l.planePitch + column%halfPanel*group
		for block := range l.blocks {
			from, to := codes[block*quant.Block+plane*2*group:], l.bytes[start+(panel*l.blocks+block)*halfPanel*l.bits:]
			first, second := binary.LittleEndian.Uint32(from), binary.LittleEndian.Uint32(from[group:])
			if l.bits == 4 {
				first |= second << 4
			} else {
				binary.LittleEndian.PutUint32(to[halfPanel*group:], second)
			}
			binary.LittleEndian.PutUint32(to, first)
		}
	}
}

// setScales stores each block's scale as a fraction of the largest.
func (quantizedLayer) setScales(to []byte, column int, scales []float32) {
	var unit float64
	for _, scale := range scales {
		unit = max(unit, math.Abs(float64(scale))/quant.WholeFraction)
	}
	if unit == 0 {
		return
	}
	binary.LittleEndian.PutUint32(to[4*column:], math.Float32bits(float32(unit*(1<<7))))
	for block, scale := range scales {
		to[panelWidth*(4+block)+column] = byte(int8(math.Round(float64(scale) / unit)))
	}
}
