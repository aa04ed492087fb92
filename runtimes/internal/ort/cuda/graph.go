package cuda

/*
#include "runtime.h"

static int cuda_begin_capture(uintptr_t stream) {
	// In this mode the provider's arena may still grow.
	enum { relaxed = 2 };
	return ortserve_cuda.begin_capture(stream, relaxed);
}

static int cuda_end_capture(uintptr_t stream, uintptr_t *runnable) {
	uintptr_t graph = 0;
	int status = ortserve_cuda.end_capture(stream, &graph);
	if (status) return status;
	status = ortserve_cuda.instantiate(runnable, graph, 0);
	ortserve_cuda.destroy_graph(graph);
	return status;
}

static int cuda_launch(uintptr_t runnable, uintptr_t stream) { return ortserve_cuda.launch(runnable, stream); }
static int cuda_destroy_runnable(uintptr_t runnable) { return ortserve_cuda.destroy_runnable(runnable); }
*/
import "C"

import "errors"

// Graph is recorded work that one launch repeats. The provider can capture its own,
// but frees none before its session ends, and a cache that is resized outdates them all.
type Graph uintptr

// Capture records what work queues, in place of running it. Call it under [Device.DoAlone].
func (s Stream) Capture(work func() error) (Graph, error) {
	if err := runtimeError(C.cuda_begin_capture(C.uintptr_t(s))); err != nil {
		return 0, err
	}
	var runnable C.uintptr_t
	failure := work()
	if err := runtimeError(C.cuda_end_capture(C.uintptr_t(s), &runnable)); err != nil {
		return 0, errors.Join(failure, err)
	} else if failure != nil {
		return 0, errors.Join(failure, Graph(runnable).Close())
	}
	return Graph(runnable), nil
}

// Launch queues a graph.
func (s Stream) Launch(g Graph) error {
	return runtimeError(C.cuda_launch(C.uintptr_t(g), C.uintptr_t(s)))
}

// Close frees the graph.
func (g Graph) Close() error { return runtimeError(C.cuda_destroy_runnable(C.uintptr_t(g))) }
