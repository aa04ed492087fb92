package onnx

import (
	"bytes"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/memory"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
)

func fillWithin(maxMemory any) runtimes.Spec {
	spec := fixture("fill")
	spec.Extra = v2.Parameters{"max_memory": maxMemory}
	return spec
}

func fill(t *testing.T, m runtimes.Model, mebibytes int64) (*v2.InferResponse, error) {
	return m.Infer(t.Context(), request(vector("size", mebibytes<<20/4)))
}

func assertNoRoom(t *testing.T, m runtimes.Model, mebibytes int64) {
	t.Helper()
	_, err := fill(t, m, mebibytes)
	require.ErrorContains(t, err, "--max-memory")
	assert.Equal(t, v2.TooLarge, v2.KindOf(err))
}

func hostWith(t *testing.T, mebibytes int64) runtimes.Host {
	host := orttest.Host(t)
	host.Memory = runtimes.NewBudget(mebibytes << 20)
	return host
}

func TestMaxMemoryBoundsOneModel(t *testing.T) {
	for _, threads := range []int64{1, 2} {
		spec := fillWithin("8MiB")
		spec.Extra["threads"] = threads
		m := load(t, spec)
		assertNoRoom(t, m, 16)
		assertNoRoom(t, m, 1<<20)
		_, err := fill(t, m, 4)
		assert.NoError(t, err)
	}
}

// In half precision, this operator allocates inside its parallel loop.
func TestMemoryMayRunOutAtAnyPointOfAParallelOperator(t *testing.T) {
	halves := bytes.Repeat([]byte{0x00, 0x3c}, 64*2048) // Each is 1, and so is any average of them.
	var refused, answered int
	for limit := int64(256 << 10); limit <= 3<<20; limit += 128 << 10 {
		spec := fixture("attention")
		spec.Extra = v2.Parameters{"max_memory": limit, "threads": int64(2), "warmup_shapes": "[]"}
		m := load(t, spec)
		reply, err := m.Infer(t.Context(), request(v2.Tensor{Name: "x", Datatype: v2.FP16, Shape: []int64{1, 64, 2048}, Data: halves}))
		if err == nil {
			answered++
			assert.True(t, bytes.Equal(halves, reply.Outputs[0].Data))
		} else {
			refused++
			require.ErrorContains(t, err, "max_memory")
			assert.Equal(t, v2.TooLarge, v2.KindOf(err))
		}
	}
	assert.NotZero(t, refused)
	assert.NotZero(t, answered)
}

func TestModelsShareTheBudgetForTheirRuns(t *testing.T) {
	host := hostWith(t, 40)
	var models []runtimes.Model
	for range 3 {
		// All but the first load and run only if the one before gives up what it has kept.
		m := loadOn(t, host, fixture("fill-sum"))
		assertNoRoom(t, m, 40)
		reply, err := fill(t, m, 32)
		require.NoError(t, err)
		assert.Equal(t, []float32{8 << 20}, valuesOf[float32](t, reply.Outputs[0]))
		models = append(models, m)
	}

	rest := 40<<20 - 3*(sessionBytes+int64(1000))
	require.NoError(t, host.Memory.Reserve(t.Context(), rest))
	assertNoRoom(t, models[0], 1)
	assert.Equal(t, []float32{100}, valuesOf[float32](t, infer(t, models[0], vector[int64]("size", 100))[0]), "small runs go on")
	for _, m := range models {
		require.NoError(t, m.Close())
	}
	assert.Equal(t, 40<<20-rest, host.Memory.Free())
}

func TestOutputsAreChargedUntilTheyAreGarbage(t *testing.T) {
	host := hostWith(t, 40)
	m := loadOn(t, host, fixture("fill"))
	reply, err := fill(t, m, 16)
	require.NoError(t, err)
	assert.Less(t, host.Memory.Free(), int64(24<<20))
	runtime.KeepAlive(reply)
	for range 3 {
		_, err := fill(t, m, 16)
		require.NoError(t, err)
	}
}

func TestALoadReclaimsWhatCachesKeep(t *testing.T) {
	host := hostWith(t, 40)
	budget := (*memory.Budget)(host.Memory)
	require.True(t, budget.Borrow(40<<20))
	defer budget.OnShortage(sync.OnceFunc(func() { budget.Return(40 << 20) }))()
	loadOn(t, host, example("iris"))
}

func TestMaxMemoryIsChecked(t *testing.T) {
	assert.ErrorContains(t, loadError(t, fillWithin("lots")), "must be a size")
	assert.ErrorContains(t, loadError(t, fillWithin(int64(10))), "max_memory is 10 bytes, but the weights")
}
