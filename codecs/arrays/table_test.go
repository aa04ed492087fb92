package arrays

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	v2 "github.com/ortserve/ortserve/v2"
)

func TestAColumnMayHaveTheNameOfTheMatrix(t *testing.T) {
	s := echoSignature(v2.FP32, -1, 2)
	s.Columns = []Port{tensorPort("x", v2.FP64), tensorPort("y", v2.FP64)}
	want := v2.NewTensor("x", []int64{1, 2}, []float32{1, 2})
	assert.Equal(t, want, decodedInput(t, s, tensorRequest("pd", numberColumn("y", 2.0), numberColumn("x", 1.0))))
	assert.Equal(t, want, decodedInput(t, s, tensorRequest("", want)))
}

func TestNumberedColumnsOutOfOrderNeedTheirNames(t *testing.T) {
	s := echoSignature(v2.FP32, -1, 2)
	table := func(first, second string) *v2.InferRequest {
		return tensorRequest("pd", numberColumn(first, 1.0), numberColumn(second, 2.0))
	}
	assertTensorRefusal(t, s, table("f1", "f0"), "list them under inputs in model-settings.json")
	assertTensorRefusal(t, s, table("10", "9"), "not in the order of their numbers")
	for _, req := range []*v2.InferRequest{table("f9", "f10"), table("pm25", "pm10"), table("b1", "a0"), table("lag_2", "lag_1")} {
		assert.Equal(t, v2.NewTensor("x", []int64{1, 2}, []float32{1, 2}), decodedInput(t, s, req))
	}
}

func TestColumnsOfPythonObjects(t *testing.T) {
	cells := func(values ...string) *v2.InferRequest {
		column := textColumn("x", values...)
		column.Parameters = v2.Parameters{"content_type": "pd_json"}
		return tensorRequest("pd", column)
	}
	texts, numbers := echoSignature(v2.Bytes, -1), echoSignature(v2.FP64, -1, -1)
	assert.Equal(t, textColumn("x", "Oslo", `"`), decodedInput(t, texts, cells(`"Oslo"`, `"\""`)))
	assert.Equal(t, v2.NewTensor("x", []int64{2, 2}, []float64{1, 2.5, math.NaN(), 4}), decodedInput(t, numbers, cells("[1,2.5]", "[null,4]")))
	assert.Equal(t, numberColumn("x", true, false), decodedInput(t, echoSignature(v2.Bool, -1), cells("true", "false")))

	assertTensorRefusal(t, numbers, cells("[1]", "[1,2]"), "row 1 has 2 values, but the first has 1")
	assertTensorRefusal(t, numbers, cells(strings.Repeat(" ", maxCellBytes)+"1"), "over 4 MiB of pd_json")
	assertTensorRefusal(t, numbers, cells("one"), "row 0 is not JSON")
	assertTensorRefusal(t, numbers, cells(`{"a":1}`), `input "x"`)
	assertTensorRefusal(t, texts, cells(`"Oslo"`, "null"), `input "x"`)
}

func TestMisspeltContentTypeIsRefused(t *testing.T) {
	s := echoSignature(v2.Bytes, -1)
	assertTensorRefusal(t, s, tensorRequest("base46", textColumn("x", "AP8=")), "did you mean base64?")
	assertTensorRefusal(t, s, wantingOutput(tensorRequest("", textColumn("x", "a")), "y", v2.Parameters{"content_type": "Base64"}), "did you mean base64?")
}
