package wire

import (
	"encoding/hex"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The bytes are those of Python's struct.pack("<...") and, for BF16, the upper half of FP32.
func TestBinaryLayout(t *testing.T) {
	for datatype, row := range map[string]struct {
		values []any
		hex    string
	}{
		"BOOL":   {[]any{true, false}, "0100"},
		"INT8":   {[]any{int64(-2)}, "fe"},
		"INT16":  {[]any{int64(-2), int64(258)}, "feff0201"},
		"INT32":  {[]any{int64(-2)}, "feffffff"},
		"INT64":  {[]any{int64(-2)}, "feffffffffffffff"},
		"UINT8":  {[]any{uint64(254)}, "fe"},
		"UINT16": {[]any{uint64(258)}, "0201"},
		"UINT32": {[]any{uint64(1 << 31)}, "00000080"},
		"UINT64": {[]any{uint64(1 << 63)}, "0000000000000080"},
		"FP16":   {[]any{-2.5}, "00c1"},
		"BF16":   {[]any{-2.5}, "20c0"},
		"FP32":   {[]any{-2.5}, "000020c0"},
		"FP64":   {[]any{-2.5}, "00000000000004c0"},
		"BYTES":  {[]any{"ab", ""}, "02000000616200000000"},
	} {
		data := Pack(datatype, row.values)
		assert.Equal(t, row.hex, hex.EncodeToString(data), datatype)
		values, err := Unpack(datatype, data)
		require.NoError(t, err)
		assert.Equal(t, row.values, values, datatype)
	}
}

func TestUnpackRefusesCutData(t *testing.T) {
	for datatype, data := range map[string]string{"FP32": "abc", "BYTES": "\xff\xff\xff\xffabc", "FLOAT": ""} {
		_, err := Unpack(datatype, []byte(data))
		assert.Error(t, err, datatype)
	}
}

func TestElementsThatDoNotFitAreKept(t *testing.T) {
	body, err := ParseJSON([]byte(`{"datatype": "UINT8", "data": [[255, 256], [-1, 1.5, "1", true, null]]}`))
	require.NoError(t, err)
	var fits []bool
	for _, value := range ParseTensor(body).Values {
		fits = append(fits, Fits("UINT8", value))
	}
	assert.Equal(t, []bool{true, false, false, false, false, false, false}, fits)
}

func TestEvents(t *testing.T) {
	events, err := parseEvents(": comment\r\n\r\nevent: x\r\ndata:{\"a\":\r\ndata: 1}\r\n\r\ndata: {}\n\n")
	require.NoError(t, err)
	require.Len(t, events, 2)
	assert.Equal(t, "number", events[0].Get("a").Kind())

	_, err = parseEvents("data: {\"error\": \"no\"}\n\n")
	assert.Equal(t, ServerFault, ClassOf(err))
}
