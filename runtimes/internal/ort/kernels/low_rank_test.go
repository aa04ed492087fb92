package kernels_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/x448/float16"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/kernels"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	v2 "github.com/ortserve/ortserve/v2"
)

const siteInputs, siteOutputs, siteColumns = 203, 75, 96

// traced stands for a checkpoint's matrix, so that its product is a site.
type traced struct{ weights.Tensor }

func (t traced) OriginOf(row int) weights.Origin {
	return weights.Origin{Name: "layer", Output: row, Outputs: t.Shape()[0]}
}

func (s subject) openSite() *ort.Session {
	return s.open(func(b *graph.Builder) {
		d := graph.NewDecoder(b, graph.DecoderShape{Layers: 1, Vocabulary: siteOutputs})
		x := b.Input("x", onnxpb.DataType_FLOAT, "wanted", siteInputs)
		d.Logits(d.Linear(x, graph.Linear{Weight: traced{newRandom().tensor(0.1, siteOutputs, siteInputs)}}))
	})
}

func (s subject) runSite(session *ort.Session, x []float32, adapters ...*kernels.Adapter) (y []float32, _ error) {
	err := session.Kernels().WithAdapters(adapters, nil, func() error {
		input := v2.NewTensor("x", []int64{int64(len(x) / siteInputs), siteInputs}, x)
		results, err := session.Run(s.Context(), []v2.Tensor{input}, []string{graph.OutputLogits})
		if err == nil {
			y, err = v2.Values[float32](results[0])
		}
		return err
	})
	return y, err
}

func (r random) update(rank int, round func(float32) float32) kernels.Update {
	u := kernels.Update{Inputs: siteInputs, Columns: siteColumns, Rank: rank, Scale: 0.7, Strips: []int32{0, 3, 4}}
	u.Down, u.Up = r.floats(rank*siteInputs, 0.1), r.floats(len(u.Strips)*rank*kernels.StripWidth, 0.3)
	for _, values := range [][]float32{u.Down, u.Up} {
		for i, value := range values {
			values[i] = round(value)
		}
	}
	return u
}

func plainUpdate(u kernels.Update, x []float32, column int) (sum float64) {
	strip := slices.Index(u.Strips, int32(column/kernels.StripWidth))
	for j := 0; j < u.Rank && strip >= 0; j++ {
		for i, value := range x {
			sum += float64(u.Scale*value*u.Down[j*u.Inputs+i]) * float64(u.Up[(strip*u.Rank+j)*kernels.StripWidth+column%kernels.StripWidth])
		}
	}
	return sum
}

func TestEachRowGetsItsAdaptersUpdateInAnyCompany(t *testing.T) {
	eachInstructionSet(t, "", func(t *testing.T) {
		for _, bits := range []int{0, 8, 4} {
			s, r := newSubject(t, true, bits), newRandom()
			session := s.openSite()
			updates := []kernels.Update{
				{}, r.update(1, func(v float32) float32 { return v }),
				r.update(7, func(v float32) float32 { return math.Float32frombits(math.Float32bits(v) &^ 0xffff) }),
				r.update(18, func(v float32) float32 { return float16.Fromfloat32(v).Float32() }),
			}
			adapters := make([]*kernels.Adapter, len(updates))
			for i := 1; i < len(updates); i++ {
				adapters[i] = session.Kernels().NewAdapter(1)
				t.Cleanup(adapters[i].Free)
				require.NoError(t, adapters[i].Add(0, updates[i]))
			}
			// Each adapter has a group of three rows and one of two.
			const rows = 20
			x := r.floats(rows*siteInputs, 1)
			together, err := s.runSite(session, x, slices.Repeat(adapters, rows/len(adapters))...)
			require.NoError(t, err)
			for row := range rows {
				own, which := x[row*siteInputs:][:siteInputs], row%len(adapters)
				alone, err := s.runSite(session, own, adapters[which])
				require.NoError(t, err)
				require.Equal(t, alone, together[row*siteOutputs:][:siteOutputs])
				plain, err := s.runSite(session, own)
				require.NoError(t, err)
				for column := range siteOutputs {
					require.InDelta(t, float64(plain[column])+plainUpdate(updates[which], own, column), alone[column], 1e-4)
				}
			}
		}
	})
}

func TestAdaptersThatDoNotFitFailTheRun(t *testing.T) {
	s := newSubject(t, true, 0)
	session, x := s.openSite(), make([]float32, 2*siteInputs)
	update := newRandom().update(2, func(v float32) float32 { return v })
	fitting, wider := session.Kernels().NewAdapter(1), session.Kernels().NewAdapter(1)
	defer wider.Free()
	require.NoError(t, fitting.Add(0, update))
	update.Columns *= 2
	require.NoError(t, wider.Add(0, update))
	update.Columns = 32
	assert.ErrorContains(t, wider.Add(0, update), "does not fit")

	_, err := s.runSite(session, x, wider, nil)
	assert.ErrorContains(t, err, "u->columns == c->with.outputs")
	_, err = s.runSite(session, x, nil, nil, fitting)
	assert.ErrorContains(t, err, "adapted->rows == x->shape[0]")
	fitting.Free()
	_, err = s.runSite(session, x, nil, fitting)
	assert.ErrorContains(t, err, "unloaded")

	with := map[string]int64{"outputs": 32, "format": int64(onnxpb.DataType_BFLOAT16)}
	assert.ErrorContains(t, node{"Product", with, []v2.Tensor{zeros(2, 8), words(2, 1, 4, 16), {}, zeros(1, 32)}}.run(s), "updates->shape[0] == rows")
	assert.ErrorContains(t, node{"LowRank", map[string]int64{"outputs": 32, "offset": -1}, []v2.Tensor{zeros(2, 8)}}.run(s), "offset >= 0")
}
