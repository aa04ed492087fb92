package conformance

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding/gzip"
)

func compressionChecks() []check {
	return []check{
		{Rule{"compression.request", Extension, "A request may be compressed with gzip or with deflate.", tritonClient}, overREST, func(p *probe) {
			b := p.compressedRequests()
			for _, encoding := range []string{"gzip", "deflate"} {
				p.part(encoding, func() { p.must(b.matches(p.inferHTTP(p.encode(b.request).Compress(encoding)))) })
			}
		}},
		{Rule{"compression.corrupt", Extension, "A compressed request that is cut short is refused as invalid.", httpSemantics}, overREST, func(p *probe) {
			req := p.encode(p.compressedRequests().request).Compress("gzip")
			req.Body = req.Body[:len(req.Body)/2]
			p.invalid(p.tryHTTP(req))
		}},
		{Rule{"compression.reply", Extension, "A compressed reply uses the coding that was asked for, and decodes to the same outputs.", httpSemantics}, overREST, func(p *probe) {
			for _, encoding := range []string{"gzip", "deflate"} {
				p.part(encoding, func() {
					used := p.replyEncoding(encoding)
					if used == "" {
						p.skipf("the reply was not compressed")
					}
					p.expect(used == encoding, "the Content-Encoding is %q", used)
				})
			}
		}},
		{Rule{"compression.unasked", Recommended, "A reply is not compressed for a caller that accepts only identity.", httpSemantics}, overREST, func(p *probe) {
			used := p.replyEncoding("identity")
			p.expect(used == "" || used == "identity", "the Content-Encoding is %q", used)
		}},
		{Rule{"compression.grpc", Extension, "A gRPC request may be compressed with gzip.", tritonClient}, overGRPC, func(p *probe) {
			b := p.plain()
			reply, err := p.grpc.InferMessage(p.ctx, b.request.Message(), grpc.UseCompressor(gzip.Name))
			p.works("gRPC compression", err)
			p.must(b.matches(reply))
		}},
	}
}

// compressedRequests skips the rule unless the server reads some compressed
// request. No extension name announces that it does.
func (p *probe) compressedRequests() baseline {
	b := p.plain()
	if req := p.encode(b.request); p.tryHTTP(req.Compress("gzip")) != nil && p.tryHTTP(req.Compress("deflate")) != nil {
		p.skipf("the server does not read compressed requests")
	}
	return b
}

// replyEncoding returns the Content-Encoding of a reply, once its outputs have
// proved right. It prefers a reply long enough to be worth compressing.
func (p *probe) replyEncoding(accept string) string {
	var b baseline
	if p.hasEcho("FP32") {
		b.request, b.repeats = p.echoRequest("FP32", madeUp("FP32", 2048)...), true
		b.reply = p.infer(b.request)
	} else {
		b = p.plain()
	}
	req := p.encode(b.request)
	req.Header.Set("Accept-Encoding", accept)
	reply := p.inferHTTP(req)
	p.must(b.matches(reply))
	return reply.Header.Get("Content-Encoding")
}
