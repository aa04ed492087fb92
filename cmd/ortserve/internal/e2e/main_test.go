// Package e2e tests the built binary from outside, as a user would.
package e2e

import (
	"testing"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

const (
	moduleRoot      = "../../../../"
	tinyModels      = moduleRoot + "runtimes/huggingface/testdata/tiny/"
	tinySeq2Seq     = tinyModels + "../seq2seq/"
	scriptedModel   = "testdata/scripted"
	tinyEncoders    = tinyModels + "../encoders/tiny/"
	tinyFLAN        = tinySeq2Seq + "flan-t5"
	exampleModels   = moduleRoot + "examples/models/"
	exampleHandlers = moduleRoot + "examples/handlers/"
)

func TestMain(m *testing.M) { servertest.Main(m) }
