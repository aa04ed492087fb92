package weights

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func safetensors(header string, data ...byte) []byte {
	return append(append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...), data...)
}

func read(t *testing.T, tensor Tensor, offset, n int) []float32 {
	values := make([]float32, n)
	require.NoError(t, tensor.Read(offset, values))
	return values
}

var threeTypes = safetensors(`{"__metadata__": {"format": "pt"},
	"f32": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]},
	"f16": {"dtype": "F16", "shape": [2], "data_offsets": [8, 12]},
	"bf16": {"dtype": "BF16", "shape": [2], "data_offsets": [12, 16]},
	"i8": {"dtype": "I8", "shape": [1], "data_offsets": [16, 17]}}`,
	0, 0, 0x80, 0x3f, 0, 0, 0x20, 0xc0, 0, 0x3c, 0, 0xc1, 0x80, 0x3f, 0x20, 0xc0, 7)

func TestEachFloatTypeIsRead(t *testing.T) {
	tensors, err := readSafetensors(bytes.NewReader(threeTypes), int64(len(threeTypes)))
	require.NoError(t, err)
	for _, name := range []string{"f32", "f16", "bf16"} {
		assert.Equal(t, []float32{1, -2.5}, read(t, tensors[name], 0, 2))
		assert.Equal(t, []float32{-2.5}, read(t, tensors[name], 1, 1))
	}
	assert.ErrorContains(t, tensors["i8"].Read(0, make([]float32, 1)), "has type I8")
}

func TestAFileCutAnywhereSaysSo(t *testing.T) {
	for size := range threeTypes {
		_, err := readSafetensors(bytes.NewReader(threeTypes[:size]), int64(size))
		require.ErrorContains(t, err, "cut off", size)
	}
}

func TestAHeaderThatDisagreesWithItselfIsRefused(t *testing.T) {
	for _, entry := range []string{
		`{"dtype": "F32", "shape": [3], "data_offsets": [0, 8]}`,
		`{"dtype": "I8", "shape": [1000000, 1000000], "data_offsets": [0, 8]}`,
		`{"dtype": "F32", "shape": [1], "data_offsets": [4, 8]}`,
		`{"dtype": "F32", "shape": [1], "data_offsets": [4, 8]}, "v": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}`,
		`{"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}, "w": {"dtype": "F32", "shape": [1], "data_offsets": [4, 8]}`,
		`{"dtype": "F32", "shape": [` + strings.Repeat("1,", 1<<20) + `2], "data_offsets": [0, 8]}`,
		`{"dtype": "F32", "shape": [-1, -2], "data_offsets": [0, 8]}`,
		`{"dtype": "F32", "shape": [2], "data_offsets": [-8, 0]}`,
		`{"dtype": "F32", "shape": [4611686018427387906], "data_offsets": [0, 8]}`,
	} {
		file := safetensors(`{"w": `+entry+`}`, make([]byte, 8)...)
		_, err := readSafetensors(bytes.NewReader(file), int64(len(file)))
		assert.ErrorContains(t, err, `corrupt at weight "w"`, "%.100s", entry)
	}
}

func TestAFileThatGrewIsRefused(t *testing.T) {
	grown := append(slices.Clone(threeTypes), '\r')
	_, err := readSafetensors(bytes.NewReader(grown), int64(len(grown)))
	assert.ErrorContains(t, err, "text mode")
}

func TestAHeaderOfEndlessWeightsIsRefused(t *testing.T) {
	file := safetensors("{" + strings.Repeat(`"":{"shape":[0]},`, maxTensors+1))
	_, err := readSafetensors(bytes.NewReader(file), int64(len(file)))
	assert.ErrorContains(t, err, "over 262144 weights")
}

// checkTensors reads every tensor of a file that was accepted. A caller may
// allocate for one before it learns that its type cannot be read.
func checkTensors(t *testing.T, tensors map[string]*stored, fileBytes int) {
	for _, tensor := range tensors {
		require.LessOrEqual(t, Len(tensor), 2*fileBytes)
		if isFloat(tensor.dtype) && Len(tensor) > 0 {
			read(t, tensor, 0, Len(tensor))
		}
	}
}

func TestDerivedTensorsReadFromAnyOffset(t *testing.T) {
	counting := Computed(func(i int) float32 { return float32(i) }, 2, 3)
	stacked := Stack(counting, Computed(func(int) float32 { return -1 }, 1, 3), counting)
	assert.Equal(t, []int{5, 3}, stacked.Shape())
	assert.Equal(t, []float32{4, 5, -1, -1, -1, 0}, read(t, stacked, 4, 6))
	assert.Equal(t, []int{3, 2}, Transpose(counting).Shape())
	assert.Equal(t, []float32{3, 1, 4, 2, 5}, read(t, Transpose(counting), 1, 5))
}

func FuzzSafetensors(f *testing.F) {
	f.Add(threeTypes)
	f.Fuzz(func(t *testing.T, file []byte) {
		tensors, _ := readSafetensors(bytes.NewReader(file), int64(len(file)))
		checkTensors(t, tensors, len(file))
	})
}
