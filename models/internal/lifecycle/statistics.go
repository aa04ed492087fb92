package lifecycle

import (
	"slices"
	"sync"
	"time"

	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

// statistics are one model version's totals. A swap hands them on, so that
// they never fall while the version serves.
type statistics struct {
	mu     sync.Mutex
	totals v2.ModelStatistics
	// work is what no open copy counts.
	work runtimes.Counts
	// counters are the open copies that count their own work.
	counters []*Instance
}

// Record counts a call that has ended. Its inputs say how many rows it had.
func (in *Instance) Record(inputs []v2.Tensor, began time.Time, err error) {
	s := in.stats
	took := v2.Timing{Count: 1, Total: time.Since(began)}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.totals.LastInference = began
	if err != nil {
		addTiming(&s.totals.Fail, took)
		return
	}
	addTiming(&s.totals.Success, took)
	if _, counts := in.Model.(runtimes.Counter); counts {
		return
	}
	rows := uint64(1)
	if in.Info.MaxBatchSize > 0 && len(inputs) > 0 && len(inputs[0].Shape) > 0 {
		rows = uint64(max(1, inputs[0].Shape[0]))
	}
	addTotals(&s.work, runtimes.Counts{Rows: rows, Executions: 1, Queue: v2.Timing{Count: 1}, Compute: took})
}

func (s *statistics) attach(in *Instance) {
	if _, counts := in.Model.(runtimes.Counter); counts {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.counters = append(s.counters, in)
	}
}

// detach keeps the final counts of a copy that is about to close.
func (s *statistics) detach(in *Instance) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.Index(s.counters, in); i >= 0 {
		s.counters = slices.Delete(s.counters, i, i+1)
		addTotals(&s.work, in.Model.(runtimes.Counter).Counts())
	}
}

// Statistics include those of the copies that this one replaced.
func (in *Instance) Statistics() (v2.ModelStatistics, runtimes.Counts) {
	s := in.stats
	s.mu.Lock()
	defer s.mu.Unlock()
	work := s.work
	for _, counter := range s.counters {
		counts := counter.Model.(runtimes.Counter).Counts()
		addTotals(&work, counts)
		work.Waiting += counts.Waiting
		work.Running += counts.Running
		work.Cache.Bytes += counts.Cache.Bytes
		work.Cache.PrefixBytes += counts.Cache.PrefixBytes
		// The newest copy comes last, and takes the new calls.
		work.Cache.Usage, work.Cache.MaxTokens = counts.Cache.Usage, counts.Cache.MaxTokens
		work.FastPaths, work.Adapters = counts.FastPaths, counts.Adapters
	}
	totals := s.totals
	totals.Name, totals.Version = in.Name, in.Version
	totals.InferenceCount, totals.ExecutionCount, totals.Queue, totals.Compute = work.Rows, work.Executions, work.Queue, work.Compute
	return totals, work
}

func addTotals(totals *runtimes.Counts, counts runtimes.Counts) {
	totals.Rows += counts.Rows
	totals.Executions += counts.Executions
	totals.Steps += counts.Steps
	totals.StepRows += counts.StepRows
	totals.Preemptions += counts.Preemptions
	totals.Replays += counts.Replays
	totals.SoughtTokens += counts.SoughtTokens
	totals.ReusedTokens += counts.ReusedTokens
	totals.DraftTokens += counts.DraftTokens
	totals.AcceptedTokens += counts.AcceptedTokens
	addTiming(&totals.Queue, counts.Queue)
	addTiming(&totals.Compute, counts.Compute)
}

func addTiming(total *v2.Timing, more v2.Timing) {
	total.Count += more.Count
	total.Total += more.Total
}

// Statistics cover every model when name is empty, and every version
// when version is.
func (r *Registry) Statistics(name, version string) ([]v2.ModelStatistics, error) {
	models := r.sortedModels()
	if name != "" {
		if _, err := r.LookUp(name, version); err != nil {
			return nil, err
		}
		models = []*model{r.find(name)}
	}
	all := []v2.ModelStatistics{}
	for _, m := range models {
		for _, in := range slices.Backward(m.instances()) {
			if version == "" || in == m.serves(version) {
				totals, _ := in.Statistics()
				all = append(all, totals)
			}
		}
	}
	return all, nil
}
