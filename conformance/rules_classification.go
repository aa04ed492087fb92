package conformance

import (
	"slices"
	"strconv"
	"strings"

	"github.com/ortserve/ortserve/conformance/internal/wire"
)

const classificationExtension = "classification"

func classificationChecks() []check {
	return []check{
		{Rule{"classification.top-k", Extension, `classification=k returns the k largest elements, largest first, as "value:index".`, tritonClassification}, overEach, func(p *probe) {
			p.needClassification()
			output, _ := p.infer(p.classify(2)).Output("OUTPUT0")
			p.expect(output.Datatype == "BYTES" && len(output.Values) == 2, "the output is %s with %d elements, not BYTES with 2", output.Datatype, len(output.Values))
			for rank, want := range []struct {
				value float64
				index string
			}{{10.5, "2"}, {5.5, "1"}} {
				text, _ := output.Values[rank].(string)
				fields := append(strings.SplitN(text, ":", 3), "")
				value, _ := strconv.ParseFloat(fields[0], 64)
				p.expect(value == want.value && fields[1] == want.index, "class %d is %q, not %v:%s", rank, text, want.value, want.index)
			}
		}},
		{Rule{"classification.bad-count", Extension, "A count that is not a number is refused.", tritonClassification}, overEach, func(p *probe) {
			p.needClassification()
			p.refused(p.tryInfer(p.classify("many")))
		}},
	}
}

func (p *probe) classify(count any) wire.Request {
	req := p.echoRequest("FP32", 1.5, 5.5, 10.5, 4.5)
	req.Outputs = []wire.Output{{Name: "OUTPUT0", Parameters: map[string]any{"classification": count}}}
	return req
}

func (p *probe) needClassification() {
	if slices.Contains(p.extensions, classificationExtension) {
		return
	}
	if reply, err := p.via.Infer(p.ctx, p.classify(2)); err != nil || len(reply.Outputs) == 0 || reply.Outputs[0].Datatype != "BYTES" {
		p.skipf("the server has no %s", classificationExtension)
	}
}
