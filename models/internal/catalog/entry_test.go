package catalog

import (
	"cmp"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCompareVersions(t *testing.T) {
	oldestFirst := []string{"1", "01", "1.2", "1.10", "2", "10", "99999999999999999999999", "v1", "v1.9.0", "v1.10.0", "v2", "v10", ""}
	for i, a := range oldestFirst {
		for j, b := range oldestFirst {
			assert.Equal(t, cmp.Compare(i, j), CompareVersions(a, b), "%q and %q", a, b)
		}
	}
}
