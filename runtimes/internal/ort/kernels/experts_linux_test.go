package kernels_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// forbid makes it a crash to read the whole pages of a part of a mapped file. It counts their bytes.
func forbid(t *testing.T, path string, from, to int) (forbidden int) {
	maps, err := os.ReadFile("/proc/self/maps")
	require.NoError(t, err)
	page := os.Getpagesize()
	for line := range strings.Lines(string(maps)) {
		if !strings.HasSuffix(line, path+"\n") {
			continue
		}
		var start, end, offset int
		_, err := fmt.Sscanf(line, "%x-%x %s %x", &start, &end, new(string), &offset)
		require.NoError(t, err)
		if first, last := max((from+page-1)/page*page, offset), min(to/page*page, offset+end-start); first < last {
			_, _, errno := unix.Syscall(unix.SYS_MPROTECT, uintptr(start+first-offset), uintptr(last-first), unix.PROT_NONE)
			require.Zero(t, errno)
			forbidden += last - first
		}
	}
	return forbidden
}

func TestAStepReadsOnlyTheExpertsThatItUses(t *testing.T) {
	const experts, width = 8, 512
	isUsed := func(expert int) bool { return expert == 2 || expert == 5 }
	m := newRandom().mixture(experts, 2, width, width)
	// Every input is positive.
	m.router = weights.Computed(func(i int) float32 {
		if isUsed(i / width) {
			return 0.01
		}
		return 0
	}, experts, width)
	x := newRandom().floats(60*width, 1)
	for i := range x {
		x[i] *= x[i]
	}
	for _, bits := range []int{0, 8, 4} {
		s := newSubject(t, true, bits)
		session := s.open(m.forward)
		want := s.apply(session, x, width)

		text, err := os.ReadFile(filepath.Join(s.dir, graph.ModelFile))
		require.NoError(t, err)
		var model onnxpb.Model
		require.NoError(t, proto.Unmarshal(text, &model))
		data, err := filepath.EvalSymlinks(filepath.Join(s.dir, graph.DataFile))
		require.NoError(t, err)
		forbidden, total := 0, 0
		for _, constant := range model.Graph.Initializer {
			offset, _ := strconv.Atoi(constant.ExternalData[1].GetValue())
			length, _ := strconv.Atoi(constant.ExternalData[2].GetValue())
			if total += length; length < experts*width*width/2 {
				continue
			}
			// Float panels lie in two halves, and each has a stretch of every expert's.
			stretches := map[bool]int{true: 2 * experts, false: experts}[bits == 0]
			for i := range stretches {
				if !isUsed(i % experts) {
					forbidden += forbid(t, data, offset+i*length/stretches, offset+(i+1)*length/stretches)
				}
			}
		}
		require.Greater(t, forbidden, total/2)
		for _, rows := range []int{1, 2, 60} {
			require.Equal(t, want[:rows*width], s.apply(session, x[:rows*width], width))
		}
	}
}
