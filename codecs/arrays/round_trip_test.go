package arrays

import (
	"encoding/base64"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	v2 "github.com/ortserve/ortserve/v2"
)

var numericDatatypes = []v2.Datatype{
	v2.Bool, v2.Uint8, v2.Uint16, v2.Uint32, v2.Uint64, v2.Int8, v2.Int16, v2.Int32, v2.Int64, v2.FP16, v2.BF16, v2.FP32, v2.FP64,
}

// randomVector has any bits but those of NaN, which equals nothing.
func randomVector(random *rand.Rand, datatype v2.Datatype, count int) v2.Tensor {
	for {
		data := make([]byte, count*datatype.Size())
		for i := range data {
			if data[i] = byte(random.Uint32()); datatype == v2.Bool {
				data[i] &= 1
			}
		}
		vector := v2.Tensor{Name: "x", Datatype: datatype, Shape: []int64{int64(count)}, Data: data}
		elements, _ := Elements(vector)
		if !slices.ContainsFunc(elements, func(element any) bool { f, _ := element.(float64); return math.IsNaN(f) }) {
			return vector
		}
	}
}

func TestElementsAndDataAreInverses(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, datatype := range numericDatatypes {
		for range 50 {
			vector := randomVector(random, datatype, 1+random.IntN(20))
			elements, err := Elements(vector)
			require.NoError(t, err)
			data, err := Data(datatype, elements)
			require.NoError(t, err)
			require.Equal(t, vector.Data, data, "%s %v", datatype, elements)
		}
	}
}

func TestAnArrayBecomesIntegersExactlyOrNotAtAll(t *testing.T) {
	random, converted := rand.New(rand.NewPCG(3, 4)), 0
	for range 3000 {
		from, to := numericDatatypes[random.IntN(len(numericDatatypes))], numericDatatypes[random.IntN(9)]
		vector := randomVector(random, from, 1)
		call, err := echoSignature(to, -1).Decode(tensorRequest("np", vector))
		if err != nil {
			require.ErrorContains(t, err, "cannot hold")
			continue
		}
		converted++
		want, _ := Convert(vector, v2.FP64)
		got, _ := Convert(call.Inputs[0], v2.FP64)
		wantValues, _ := v2.Values[float64](want)
		gotValues, _ := v2.Values[float64](got)
		require.Equal(t, wantValues, gotValues, "%s to %s", from, to)
	}
	require.Greater(t, converted, 500)
}

func TestATableInAnyOrderBecomesItsMatrix(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 200 {
		rows, width := 1+random.IntN(5), 2+random.IntN(5)
		datatype := append(slices.Clone(numericDatatypes), v2.Bytes)[random.IntN(len(numericDatatypes)+1)]
		var cells []any
		if datatype == v2.Bytes {
			for range rows * width {
				cells = append(cells, "añ😀b"[:[]int{0, 1, 3, 7, 8}[random.IntN(5)]])
			}
		} else {
			cells, _ = Elements(randomVector(random, datatype, rows*width))
		}
		s := echoSignature(datatype, -1, int64(width))
		var columns []v2.Tensor
		for c := range width {
			var column []any
			for row := range slices.Chunk(cells, width) {
				column = append(column, row[c])
			}
			data, err := Data(datatype, column)
			require.NoError(t, err)
			name := fmt.Sprint("c", c)
			s.Columns = append(s.Columns, tensorPort(name, datatype, -1))
			columns = append(columns, v2.Tensor{Name: name, Datatype: datatype, Shape: []int64{int64(rows), 1}[:1+random.IntN(2)], Data: data})
		}
		random.Shuffle(width, func(i, j int) { columns[i], columns[j] = columns[j], columns[i] })

		matrix := echoedReply(t, s, tensorRequest("pd", columns...)).Outputs[0]
		got, err := Elements(matrix)
		require.NoError(t, err)
		require.Equal(t, []int64{int64(rows), int64(width)}, matrix.Shape)
		require.Equal(t, cells, got)
	}
}

func TestAnyBytesSurviveBase64(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	for range 200 {
		raw := randomVector(random, v2.Uint8, random.IntN(40)).Data
		sent := textColumn("x", base64.StdEncoding.EncodeToString(raw))
		req := wantingOutput(tensorRequest("base64", sent), "y", v2.Parameters{"content_type": "base64"})
		require.Equal(t, textColumn("x", string(raw)).Data, decodedInput(t, echoSignature(v2.Bytes, -1), req).Data)
		require.Equal(t, sent.Data, echoedReply(t, echoSignature(v2.Bytes, -1), req).Outputs[0].Data)
	}
}
