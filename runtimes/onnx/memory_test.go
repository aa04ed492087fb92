package onnx

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
)

func fillWithin(maxMemory any) runtimes.Spec {
	spec := fixture("fill")
	spec.Extra = v2.Parameters{"max_memory": maxMemory}
	return spec
}

func TestEachModelsWorkingMemoryIsBounded(t *testing.T) {
	host := orttest.Host(t)
	host.Memory = runtimes.NewBudget(32 << 20)
	bySetting, byBudget := loadOn(t, host, fillWithin("8MiB")), loadOn(t, host, fixture("fill"))
	fill := func(m runtimes.Model, mebibytes int64) error {
		_, err := m.Infer(t.Context(), request(vector("size", mebibytes<<20/4)))
		return err
	}
	for _, err := range []error{fill(bySetting, 16), fill(byBudget, 64)} {
		require.ErrorContains(t, err, "--max-memory")
		assert.Equal(t, v2.Overloaded, v2.KindOf(err))
	}
	assert.NoError(t, fill(bySetting, 4))
	assert.NoError(t, fill(byBudget, 16))
}

func TestMaxMemoryIsChecked(t *testing.T) {
	assert.ErrorContains(t, loadError(t, fillWithin("lots")), "must be a size")
	assert.ErrorContains(t, loadError(t, fillWithin(int64(10))), "max_memory is 10 bytes, but the weights")
}
