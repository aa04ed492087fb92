package servertest

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Update is set when tests are to write what they would compare with.
var Update = flag.Bool("update", false, "add to testdata/surface.txt, and rewrite the generated pages")

// CheckSurface compares what users can rely on, a line for each thing, with the
// package's record of it. -update adds to the record, and never removes from it.
func CheckSurface(t *testing.T, now []string) {
	t.Helper()
	const path = "testdata/surface.txt"
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	recorded := strings.Split(strings.TrimSpace(string(text)), "\n")
	if removed := linesNotIn(now, recorded); removed != "" {
		t.Errorf("These are gone or changed, which breaks a promise to users. Bring them back, and add new names beside them:\n%s", removed)
	}
	if *Update {
		require.NoError(t, os.WriteFile(path, []byte(linesNotIn(nil, slices.Concat(recorded, now))+"\n"), 0o644))
	} else if added := linesNotIn(recorded, now); added != "" {
		t.Errorf("These are new, and once released cannot be taken back. If they are meant to be public, "+
			"record them with `go test ./cmd/ortserve ./cmd/ortserve/internal/e2e -run Recorded -update`:\n%s", added)
	}
}

func linesNotIn(others, lines []string) string {
	lines = slices.Compact(slices.Sorted(slices.Values(lines)))
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return slices.Contains(others, line) }), "\n")
}
