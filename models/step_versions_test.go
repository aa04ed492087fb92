package models

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v2 "github.com/ortserve/ortserve/v2"
)

var everyVersion = texts("input", "in") + texts("output", "out") + "version_policy { all {} }"

func TestAnEnsembleLoadsBesideABrokenVersionThatItDoesNotCall(t *testing.T) {
	h := newEnsembles(t, files{
		"a/config.pbtxt": everyVersion, "a/2/model.onnx": "corrupt",
		"b/config.pbtxt": everyVersion, "b/1/model.onnx": "corrupt", "b/2/model.onnx": "b2",
		"e/config.pbtxt": chain("a/1 in t", "b t out"), "pinned/config.pbtxt": chain("b/1 in out"),
	})
	h.options.SkipStartupLoad = true
	require.NoError(t, h.started().load("e"))
	assert.Equal(t, "b2(a(x))", h.result("e"))
	requireKind(t, v2.Invalid, h.load("pinned"), `step 1 (model "b" version "1")`, "not a protobuf")
}

func TestAnEnsembleIsTriedAgainWhenItsStepsFailureClears(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newEnsembles(t, files{"a/config.pbtxt": everyVersion, "a/2/model.onnx": "corrupt", "e/config.pbtxt": chain("a in out")})
		h.options.SkipStartupLoad = true
		requireKind(t, v2.Invalid, h.polled().started().load("e"), `version "2"`)
		h.remove("a/2")
		h.pollTwice()
		h.pollTwice()
		assert.Equal(t, "a(x)", h.result("e"))
	})
}
