//go:build long

package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTwoHundredSwapsKeepNoMemory(t *testing.T) {
	resident := swapUnderLoad(t, 200)
	// One reading could fall at any point of the garbage collector's cycle.
	median := func(readings []int64) int64 { return slices.Sorted(slices.Values(readings))[len(readings)/2] }
	early, late := median(resident[17:22]), median(resident[195:])
	t.Logf("resident: %d MiB after 20 swaps, %d MiB after 200", early>>20, late>>20)
	assert.Less(t, late, early*11/10)
}
