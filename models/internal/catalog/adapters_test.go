package catalog

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnAdaptersBaseIsTheRevisionThatItNames(t *testing.T) {
	scan := &Scan{Models: map[string][]*Entry{
		"a": {{Name: "a", HubID: "org/m@step1000"}}, "b": {{Name: "b", HubID: "org/m"}}, "c": {{Name: "c", HubID: "org/pinned@v1"}},
		"m": {{Name: "m", HubID: "other/m"}},
	}}
	for named, want := range map[[2]string]string{
		{"org/m", ""}: "org/m", {"org/m", "step1000"}: "org/m@step1000", {"org/pinned", ""}: "org/pinned@v1", {"org/m", "v2"}: "org/m@v2",
	} {
		base, err := new(Catalog).FindBase(scan, &Entry{Name: "adapter"}, named[0], named[1])
		require.NoError(t, err)
		assert.Equal(t, want, base.HubID)
	}
}
