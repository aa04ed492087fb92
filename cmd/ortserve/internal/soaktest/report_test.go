package soaktest

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	resident   = "process_resident_memory_bytes"
	heapGoal   = "go_memstats_next_gc_bytes"
	goroutines = "go_goroutines"
	openFiles  = "process_open_fds"
	cacheBytes = "ortserve_kv_cache_bytes"
)

// reading is one scrape of the server's metrics.
type reading = map[string]float64

// watch scrapes the server twice a second for so long.
func (s *soak) watch(length time.Duration) <-chan []reading {
	result := make(chan []reading, 1)
	go func() {
		var readings []reading
		for began := time.Now(); time.Since(began) < length && s.ctx.Err() == nil; time.Sleep(500 * time.Millisecond) {
			all, err := s.server.Scrape(s.ctx)
			if err != nil {
				s.fail("scraping: %v", err)
			}
			readings = append(readings, reading{resident: all[resident], heapGoal: all[heapGoal], goroutines: all[goroutines], openFiles: all[openFiles]})
		}
		result <- readings
	}()
	return result
}

// waitUntilIdle waits until no call or slot is held and any other gauges are 0.
// Given an earlier reading, it also waits for goroutines and files to return to it.
func (s *soak) waitUntilIdle(before reading, gauges ...string) reading {
	gauges = append(gauges, "ortserve_model_requests_in_flight", "ortserve_queue_depth", "vllm:num_requests_running")
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		require.NoError(s.t, s.ctx.Err(), "the soak ended early")
		s.client.http.CloseIdleConnections()
		now, held := s.server.Metrics(s.t), reading{}
		for series, value := range now {
			name, _, _ := strings.Cut(series, "{")
			grew := before != nil && (name == goroutines || name == openFiles) && value > before[name]+scrapeNoise
			if grew || value > 0 && slices.Contains(gauges, name) {
				held[series] = value
			}
		}
		if len(held) == 0 {
			return now
		}
		require.True(s.t, time.Now().Before(deadline), "the server is not idle: %v", held)
	}
}

// scrapeNoise is the goroutines and files that a scrape may count of its own.
const scrapeNoise = 4

func (s *soak) reportCalls(length time.Duration) {
	fmt.Print("\n| Model | Capacity, calls/s | Offered, calls/s | Answered | Refused with 429 | Disconnected |\n|---|--:|--:|--:|--:|--:|\n")
	var due, offered, refused float64
	for _, m := range s.models {
		fmt.Printf("| `%s` | %.1f | %.1f | %d | %d | %d |\n", m.name, m.due/length.Seconds(), float64(m.offered.Load())/length.Seconds(),
			m.answered.Load(), m.refused.Load(), m.left.Load())
		due, offered, refused = due+m.due, offered+float64(m.offered.Load()), refused+float64(m.refused.Load())
	}
	fmt.Printf("\nIn %v, %.2f times the capacity was offered, and %.0f%% of it refused. %d stalled readers were cut off, and %d models reloaded.\n",
		length, offered/due, 100*refused/offered, s.stalls.Load(), s.reloads.Load())
	assert.Greater(s.t, offered/due, 1.9, "the machine could not send twice the capacity")
	for _, m := range s.models {
		assert.Positive(s.t, m.refused.Load(), "%s was not overloaded", m.name)
	}
}

func (s *soak) reportHazards() {
	fmt.Print("\n| Hazard | Tries |\n|---|--:|\n")
	for _, h := range s.hazards {
		fmt.Printf("| %s | %d |\n", h.name, h.tries.Load())
	}
}

// reportMemory leaves out the first quarter, in which caches and arenas fill.
// It takes each one's lowest tenth, since a reload holds two copies of a model
// until the old one has drained, while a leak would raise the floor.
func (s *soak) reportMemory(before reading, readings []reading, after reading) {
	require.Greater(s.t, len(readings), 4, "the soak is too short to judge memory")
	fmt.Print("\n| Server | Idle before | Floor, 2nd quarter | 3rd | 4th | Peak | Idle after |\n|---|--:|--:|--:|--:|--:|--:|\n")
	for _, row := range []struct {
		title, series string
		unit          float64
		// growth is what the last quarter may have of the second. Under load,
		// goroutines and files follow the calls, so they are judged when idle.
		growth float64
	}{
		{"Resident memory, MiB", resident, 1 << 20, 1.1},
		{"Go's heap goal, MiB", heapGoal, 1 << 20, 1.25},
		{"Goroutines", goroutines, 1, 0},
		{"Open files", openFiles, 1, 0},
	} {
		var values []float64
		for _, r := range readings {
			values = append(values, r[row.series]/row.unit)
		}
		floor := func(quarter int) float64 {
			sorted := slices.Sorted(slices.Values(values[(quarter-1)*len(values)/4 : quarter*len(values)/4]))
			return sorted[len(sorted)/10]
		}
		fmt.Printf("| %s | %.0f | %.0f | %.0f | %.0f | %.0f | %.0f |\n", row.title,
			before[row.series]/row.unit, floor(2), floor(3), floor(4), slices.Max(values), after[row.series]/row.unit)
		if row.growth > 0 {
			assert.Less(s.t, floor(4), row.growth*floor(2), "%s grew", row.series)
		}
	}
	fmt.Println()
}
