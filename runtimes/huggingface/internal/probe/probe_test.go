package probe

import (
	"errors"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEachRowMustAgreeByItsOwnSize(t *testing.T) {
	gives := func(values ...float32) func() ([]float32, error) {
		return func() ([]float32, error) { return values, nil }
	}
	nan, infinite := float32(math.NaN()), float32(math.Inf(1))
	check, plain := Check{Tolerance: 0.02}, gives(100, -1, 0.1, 0.2, 0, 0)
	assert.NoError(t, check.compare(2, plain, gives(101, -2, 0.103, 0.2, 0, 0)))
	assert.ErrorContains(t, check.compare(2, plain, gives(100, -1, 0.11, 0.2, 0, 0)), "by 0.01 in row 1")
	assert.ErrorContains(t, check.compare(2, plain, gives(100, -1)), "gave 2 values")
	assert.ErrorContains(t, check.compare(2, plain, gives(100, nan, 0.1, 0.2, 0, 0)), "NaN")
	assert.ErrorContains(t, check.compare(1, gives(nan), gives(1)), "NaN")
	assert.ErrorContains(t, check.compare(1, gives(infinite), gives(infinite)), "NaN or infinite")
	assert.ErrorContains(t, check.compare(1, gives(), gives()), "gave 0 values")

	fails := func() ([]float32, error) { return nil, errors.New("no kernel") }
	assert.EqualError(t, check.compare(2, plain, fails), "no kernel")
	assert.ErrorContains(t, check.compare(2, fails, plain), "the plain path, which it is checked against, failed: no kernel")
}
