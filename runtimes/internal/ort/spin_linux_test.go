package ort_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
)

// The times are the processor's, which a busy machine does not lengthen.
func TestAPoolSleepsWhileItHasNoWork(t *testing.T) {
	_, err := ort.Start(t.Context(), orttest.Source(t), "cpu")
	require.NoError(t, err)
	// Each Abs wakes the pool, and the far slower operators after it use one thread.
	const rounds, elements = 20, 1 << 18
	graph := &onnxpb.Graph{Name: new("mostly serial")}
	for i := range 5 * rounds {
		operator := []string{"Abs", "Cosh", "Asinh", "Tan", "Atan"}[i%5]
		graph.Node = append(graph.Node, &onnxpb.Node{OpType: &operator, Input: []string{fmt.Sprint(i)}, Output: []string{fmt.Sprint(i + 1)}})
	}
	floats := &onnxpb.Type{Value: &onnxpb.Type_TensorType{TensorType: &onnxpb.Type_Tensor{ElemType: new(int32(onnxpb.DataType_FLOAT))}}}
	last := fmt.Sprint(len(graph.Node))
	graph.Input, graph.Output = []*onnxpb.ValueInfo{{Name: new("0"), Type: floats}}, []*onnxpb.ValueInfo{{Name: &last, Type: floats}}
	model, err := proto.Marshal(&onnxpb.Model{IrVersion: new(int64(8)), OpsetImport: []*onnxpb.OperatorSet{{Version: new(int64(17))}}, Graph: graph})
	require.NoError(t, err)
	session, err := ort.OpenBytes(model, ort.SessionOptions{Threads: 2})
	require.NoError(t, err)
	defer session.Close()
	inputs := []v2.Tensor{v2.NewTensor("0", []int64{elements}, make([]float32, elements))}

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	used := func() (caller, others int64) {
		var thread, process unix.Timespec
		require.NoError(t, unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &thread))
		require.NoError(t, unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &process))
		return thread.Nano(), process.Nano() - thread.Nano()
	}
	callerBefore, othersBefore := used()
	_, err = session.Run(t.Context(), inputs, []string{last})
	require.NoError(t, err)
	caller, others := used()
	assert.Less(t, others-othersBefore, (caller-callerBefore)/5)
}
