package conformance

import (
	"slices"
	"strings"
	"time"

	"github.com/ortserve/ortserve/conformance/internal/wire"
)

const (
	configExtension     = "model_configuration"
	statisticsExtension = "statistics"
)

func inspectionChecks() []check {
	return []check{
		{Rule{"config.matches-metadata", Extension, "A model's configuration has the tensors of its metadata, less the batch dimension.", tritonConfig}, overEach, func(p *probe) {
			config := p.inspect(configExtension, wire.ModelConfig)
			name := p.member(config, "name", "string").Text()
			p.expect(name == p.Model, "the name is %q, not %q", name, p.Model)
			m := p.subject()
			for member, declared := range map[string][]wire.Tensor{"input": m.inputs, "output": m.outputs} {
				got, want := signature(configuredTensors(config, member)), signature(declared)
				slices.Sort(got)
				slices.Sort(want)
				p.expect(slices.Equal(got, want), "the configuration implies %v, but metadata has %v", got, want)
			}
		}},
		{Rule{"config.unknown-model", Extension, "Asking for the configuration of a model that does not exist is refused.", tritonConfig}, overEach, func(p *probe) {
			p.inspect(configExtension, wire.ModelConfig)
			p.refused(p.tryCall(wire.ModelConfig, missingModel, ""))
		}},
		{Rule{"statistics.members", Extension, "Statistics have every counter that perf_analyzer reads, as numbers.", tritonStatistics}, overEach, func(p *probe) {
			for _, entry := range p.statistics() {
				p.member(entry, "version", "string")
				for _, name := range []string{"last_inference", "inference_count", "execution_count"} {
					p.member(entry, name, "number")
				}
				for _, name := range []string{"success", "fail", "queue", "compute_input", "compute_infer", "compute_output", "cache_hit", "cache_miss"} {
					duration := p.member(entry.Get("inference_stats"), name, "object")
					p.member(duration, "count", "number")
					p.member(duration, "ns", "number")
				}
			}
		}},
		{Rule{"statistics.counts", Extension, "A successful request is counted.", tritonStatistics}, overEach, func(p *probe) {
			successes := func() (total int64) {
				for _, entry := range p.statistics() {
					count, _ := entry.Get("inference_stats", "success", "count").Int()
					total += count
				}
				return total
			}
			req := p.plain().request
			before := successes()
			p.infer(req)
			p.expect(p.eventually(time.Second, func() bool { return successes() > before }), "the count of successes stayed at %d", before)
		}},
		{Rule{"statistics.all-models", Extension, "Statistics asked for with no model name cover every model.", tritonStatistics}, overEach, func(p *probe) {
			p.statistics()
			p.expect(len(named(p.call(wire.ModelStatistics, "", "").Get("model_stats"), p.Model)) > 0, "model %q is missing", p.Model)
		}},
	}
}

func (p *probe) inspect(extension string, op wire.Op) wire.Value {
	answer, err := p.via.Call(p.ctx, op, p.subject().name, "")
	p.works(extension, err)
	return answer
}

func (p *probe) statistics() []wire.Value {
	entries := named(p.inspect(statisticsExtension, wire.ModelStatistics).Get("model_stats"), p.Model)
	p.expect(len(entries) > 0, "model_stats has no entry for %q", p.Model)
	return entries
}

func named(list wire.Value, name string) []wire.Value {
	return slices.DeleteFunc(list.List(), func(entry wire.Value) bool { return entry.Get("name").Text() != name })
}

// configuredTensors puts a configuration's tensors in metadata's terms.
func configuredTensors(config wire.Value, member string) []wire.Tensor {
	var tensors []wire.Tensor
	for _, item := range config.Get(member).List() {
		datatype := strings.Replace(strings.TrimPrefix(item.Get("data_type").Text(), "TYPE_"), "STRING", "BYTES", 1)
		shape, _ := item.Get("dims").Ints()
		if batch, _ := config.Get("max_batch_size").Int(); batch > 0 {
			shape = append([]int64{-1}, shape...)
		}
		tensors = append(tensors, wire.Tensor{Name: item.Get("name").Text(), Datatype: datatype, Shape: shape})
	}
	return tensors
}

// eventually waits for something that a server may do just after it answers.
func (p *probe) eventually(patience time.Duration, done func() bool) bool {
	deadline := time.Now().Add(min(patience, p.Timeout))
	for !done() {
		if p.ctx.Err() != nil || time.Now().After(deadline) {
			return false
		}
		time.Sleep(patience / 50)
	}
	return true
}
