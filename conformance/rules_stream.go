package conformance

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/conformance/internal/wire"
)

// These run on infer_stream over REST and on ModelStreamInfer over gRPC.
func streamChecks() []check {
	return []check{
		{Rule{"stream.replies", Extension, "A streamed request gets replies that carry its id and the model's name, and then the stream ends.", streaming}, overEach, func(p *probe) {
			req := p.plain().request
			for _, reply := range p.stream(req) {
				p.expect(reply.ID == streamID && reply.Model == req.Model, "a reply has the id %q and model_name %q", reply.ID, reply.Model)
			}
		}},
		{Rule{"stream.whole-answer", Extension, "A model that does not stream gives one reply, the same as unstreamed.", streaming}, overEach, func(p *probe) {
			b := p.numeric()
			replies := p.stream(b.request)
			if len(replies) > 1 {
				p.skipf("the model answers in %d parts", len(replies))
			}
			p.must(b.matches(replies[0]))
		}},
		{Rule{"stream.error", Extension, "A stream for a model that does not exist reports an error, rather than just ending.", streaming}, overEach, func(p *probe) {
			p.stream(p.plain().request)
			_, err := p.via.Stream(p.ctx, missingModelRequest())
			p.refused(err)
		}},
		{Rule{"stream.several-requests", Extension, "Each of several requests on one gRPC stream is answered under its own id.", tritonClient}, overGRPC, func(p *probe) {
			req := p.plain().request
			p.stream(req)
			requests := slices.Repeat([]wire.Request{req}, 3)
			for i := range requests {
				requests[i].ID = fmt.Sprint(streamID, "-", i)
			}
			replies, err := p.grpc.StreamAll(p.ctx, requests...)
			p.must(err)
			for _, req := range requests {
				p.expect(slices.ContainsFunc(replies, func(r *wire.Reply) bool { return r.ID == req.ID }), "request %q got no reply", req.ID)
			}
		}},
		{Rule{"stream.incremental", Extension, "A text model streams its text in several chunks.", streaming}, overEach, func(p *probe) {
			for _, prompt := range prompts {
				chunks := p.streamText(prompt, greedy(longText))
				if len(chunks) > 1 {
					return
				}
				p.expect(stopIn(prompt, strings.Join(chunks, "")) == "", "the whole text came in one chunk")
			}
			p.skipf("the model ends every text too soon")
		}},
		{Rule{"stream.joined", Extension, "The chunks, joined, equal the unstreamed text.", streaming}, overEach, func(p *probe) {
			prompt, whole := p.reference(p.inferText, greedy(longText))
			joined := strings.Join(p.streamText(prompt, greedy(longText)), "")
			p.expect(joined == whole, "the stream gave %q, and infer %q", joined, whole)
		}},
	}
}

const streamID = "conformance-stream"

func (p *probe) stream(req wire.Request) []*wire.Reply {
	req.ID = streamID
	replies, err := p.via.Stream(p.ctx, req)
	p.works("inference stream", err)
	p.expect(len(replies) > 0, "the stream ended with no reply")
	return replies
}

// streamText returns the chunks that hold text.
func (p *probe) streamText(prompt string, parameters map[string]any) []string {
	var chunks []string
	for _, reply := range p.stream(p.textModel().textRequest(parameters, prompt)) {
		// Triton may end a stream with a reply that has no outputs.
		if len(reply.Outputs) == 0 {
			continue
		}
		if text := p.textOf(reply); text != "" {
			chunks = append(chunks, text)
		}
	}
	return chunks
}
