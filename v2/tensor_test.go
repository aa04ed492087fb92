package v2_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v2 "github.com/ortserve/ortserve/v2"
)

func TestTensorsUseTheBinaryLayout(t *testing.T) {
	assert.Equal(t, v2.Tensor{Name: "x", Datatype: v2.Int16, Shape: []int64{2}, Data: []byte{1, 2, 0xfe, 0xff}},
		v2.NewTensor("x", []int64{2}, []int16{0x0201, -2}))
	assert.Equal(t, []byte{0, 0, 0x80, 0x3f}, v2.NewTensor("x", nil, []float32{1}).Data)
	assert.Equal(t, []byte{1, 0}, v2.NewTensor("x", nil, []bool{true, false}).Data)

	texts := v2.NewBytesTensor("x", []int64{2}, []string{"é", ""})
	assert.Equal(t, []byte{2, 0, 0, 0, 0xc3, 0xa9, 0, 0, 0, 0}, texts.Data)
	got, err := texts.Strings()
	require.NoError(t, err)
	assert.Equal(t, []string{"é", ""}, got)
}

func TestValuesReadsAnyAlignment(t *testing.T) {
	want := []float64{1.5, -2}
	for offset := range 8 {
		tensor := v2.NewTensor("x", nil, want)
		tensor.Data = append(make([]byte, offset, 32), tensor.Data...)[offset:]
		got, err := v2.Values[float64](tensor)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestReadersCheckTheDatatype(t *testing.T) {
	half := v2.Tensor{Name: "x", Datatype: v2.FP16, Data: []byte{0, 0x3c}}
	bits, err := v2.Values[uint16](half)
	require.NoError(t, err)
	assert.Equal(t, []uint16{0x3c00}, bits)

	_, err = v2.Values[float32](half)
	require.EqualError(t, err, `tensor "x" has datatype FP16, not FP32`)
	_, err = half.Strings()
	require.EqualError(t, err, `tensor "x" has datatype FP16, not BYTES`)
}

func TestLenRefusesAnIncompleteElement(t *testing.T) {
	for want, tensor := range map[string]v2.Tensor{
		"not a whole number of 4-byte": {Datatype: v2.FP32, Data: make([]byte, 6)},
		"element 0 is cut off":         {Datatype: v2.Bytes, Data: []byte{0xff, 0xff, 0xff, 0xff, 'a'}},
		"element 1 is cut off":         {Datatype: v2.Bytes, Data: []byte{0, 0, 0, 0, 1}},
		"unknown datatype":             {Datatype: "FP8"},
	} {
		_, err := tensor.Len()
		require.ErrorContains(t, err, want)
		assert.Equal(t, v2.Invalid, v2.KindOf(err))
	}
}

func TestResolveShape(t *testing.T) {
	for _, c := range []struct {
		shape, want []int64
		elements    int
		err         string
	}{
		{shape: []int64{2, 3}, elements: 6, want: []int64{2, 3}},
		{shape: []int64{-1, 3}, elements: 6, want: []int64{2, 3}},
		{shape: []int64{}, elements: 1, want: []int64{}},
		{shape: []int64{0, 3}, want: []int64{0, 3}},
		{shape: []int64{-1, 3}, want: []int64{0, 3}},
		{shape: []int64{3}, elements: 1, err: "holds 3 elements, but its data has 1"},
		{shape: []int64{-1, 4}, elements: 6, err: "do not fill"},
		{shape: []int64{-1, 0}, err: "do not fill"},
		{shape: []int64{-1, -1}, elements: 1, err: "cannot be negative"},
		{shape: []int64{-2}, elements: 2, err: "cannot be negative"},
		{shape: []int64{math.MaxInt64, 2}, err: "overflows"},
	} {
		got, err := v2.NewTensor("x", c.shape, make([]uint8, c.elements)).ResolveShape()
		if c.err != "" {
			require.ErrorContains(t, err, c.err, c.shape)
			continue
		}
		require.NoError(t, err)
		assert.Equal(t, c.want, got)
	}
}
