//go:build integration

package e2e

import (
	"testing"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestThePageInABrowser(t *testing.T) {
	servertest.Need(t, "chromium", "curl")
	runPytest(t, "browser", "testdata/browser", "SERVER_BINARY="+servertest.Binary(t))
}
