package main

import (
	"testing"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

const (
	tinyModels      = "../../runtimes/huggingface/testdata/tiny/"
	tinySeq2Seq     = tinyModels + "../seq2seq/"
	tinyEncoders    = tinyModels + "../encoders/tiny/"
	tinyFLAN        = tinySeq2Seq + "flan-t5"
	exampleModels   = "../../examples/models/"
	exampleHandlers = "../../examples/handlers/"
)

func TestMain(m *testing.M) { servertest.Main(m) }
