package display

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const unruly = "é\x1b[2J\n\t\x7f\u009b\u202e\U000e0041"

func TestCellsStayText(t *testing.T) {
	var out strings.Builder
	require.NoError(t, Table(&out, [][]string{{"A", "B"}, {"", unruly + "\xff"}}))
	assert.Equal(t, "A  B\n"+`-  é\x1b[2J\n\t\x7f\u009b\u202e\U000e0041`+"\uFFFD\n", out.String())
}

func TestJSONStaysTextAndKeepsItsValue(t *testing.T) {
	var out strings.Builder
	require.NoError(t, JSON(&out, unruly))
	assert.Equal(t, `"é\u001b[2J\n\t\u007f\u009b\u202e\udb40\udc41"`+"\n", out.String())
	var read string
	require.NoError(t, json.Unmarshal([]byte(out.String()), &read))
	assert.Equal(t, unruly, read)
}
