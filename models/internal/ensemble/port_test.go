package ensemble

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestShapesBetweenSteps(t *testing.T) {
	type shape = []int64
	rows := func(dims ...int64) port { return port{shape: append(shape{-1}, dims...), hasRows: true} }
	plain := func(dims ...int64) port { return port{shape: dims} }
	for name, c := range map[string]struct {
		from, to   port
		sent, want shape
	}{
		"rows that a plain model takes whole":  {rows(4), plain(-1, 4), shape{3, 4}, shape{3, 4}},
		"a plain tensor becomes a row":         {plain(-1), rows(-1), shape{3}, shape{1, 3}},
		"one row becomes a plain tensor":       {rows(4), plain(4), shape{1, 4}, shape{4}},
		"several rows do not":                  {rows(4), plain(4), shape{2, 4}, nil},
		"a value for each row, to a column":    {rows(), rows(-1), shape{3}, shape{3, 1}},
		"a vector to a column":                 {plain(-1), rows(1), shape{3}, shape{3, 1}},
		"a column to a vector":                 {rows(1), plain(-1), shape{3, 1}, shape{3}},
		"to a scalar":                          {plain(1), plain(), shape{1}, shape{}},
		"from a scalar":                        {plain(), plain(1), shape{}, shape{1}},
		"rows get no second batch dimension":   {rows(4), rows(-1, 4), shape{1, 4}, nil},
		"equally many elements are not enough": {plain(2, 3), plain(3, 2), shape{2, 3}, nil},
	} {
		got, fits := c.to.reshape(c.sent, c.from)
		if assert.Equal(t, c.want != nil, fits, name) && fits {
			assert.Equal(t, c.want, got, name)
			assert.True(t, c.to.mayTake(c.from), name)
		}
	}
}
