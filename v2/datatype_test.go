package v2_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v2 "github.com/ortserve/ortserve/v2"
)

func TestParseDatatype(t *testing.T) {
	for name, size := range map[string]int{
		"BOOL": 1, "UINT8": 1, "UINT16": 2, "UINT32": 4, "UINT64": 8, "INT8": 1, "INT16": 2, "INT32": 4, "INT64": 8,
		"FP16": 2, "BF16": 2, "FP32": 4, "FP64": 8, "BYTES": 0,
	} {
		datatype, err := v2.ParseDatatype(strings.ToLower(name))
		require.NoError(t, err)
		assert.Equal(t, v2.Datatype(name), datatype)
		assert.Equal(t, size, datatype.Size())
	}
	_, err := v2.ParseDatatype("STRING")
	require.ErrorContains(t, err, `unknown datatype "STRING": use BYTES (for text)`)
	assert.Equal(t, v2.Invalid, v2.KindOf(err))
}
