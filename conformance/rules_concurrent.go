package conformance

import (
	"fmt"
	"slices"
	"sync"

	"github.com/ortserve/ortserve/conformance/internal/wire"
)

const callers = 8

func concurrentChecks() []check {
	return []check{
		{Rule{"concurrent.same-answer", Recommended, "Callers at the same moment each get their own id and the answer they would get alone.", practice}, overEach, func(p *probe) {
			b := p.plain()
			for _, call := range p.together(func(int) wire.Request { return b.request }) {
				p.must(call.err)
				p.expect(call.reply.ID == call.request.ID, "request %q got the id %q", call.request.ID, call.reply.ID)
				p.must(b.matches(call.reply))
			}
		}},
		{Rule{"concurrent.own-rows", Required, "Callers with different data and numbers of rows each get exactly their own rows.", specResponse}, overEach, func(p *probe) {
			for _, call := range p.together(p.callerRows) {
				p.must(call.err)
				p.must(echoed(call.request, call.reply))
			}
		}},
		{Rule{"concurrent.bad-neighbour", Recommended, "One caller's bad tensor fails no other caller.", practice}, overEach, func(p *probe) {
			b, bad := p.numeric(), p.tooFewElements()
			for _, call := range p.together(func(caller int) wire.Request { return []wire.Request{bad, b.request}[caller%2] }) {
				if call.caller%2 == 1 {
					p.expect(call.err == nil, "a good request failed: %v", call.err)
					p.must(b.matches(call.reply))
				}
			}
		}},
	}
}

func (p *probe) callerRows(caller int) wire.Request {
	const columns = 2
	rows := caller%3 + 1
	values := make([]any, rows*columns)
	for i := range values {
		values[i] = int64(100*caller + i)
	}
	req := p.echoRequest("INT32", values...)
	req.Inputs[0].Shape = []int64{int64(rows), columns}
	return req
}

type concurrentCall struct {
	caller  int
	request wire.Request
	reply   *wire.Reply
	err     error
}

// together sends each caller's request at once. It leaves out those that the
// server shed as overload, which it is entitled to do.
func (p *probe) together(request func(caller int) wire.Request) []concurrentCall {
	calls := make([]concurrentCall, callers)
	for i := range calls {
		calls[i] = concurrentCall{caller: i, request: request(i)}
		calls[i].request.ID = fmt.Sprintf("conformance-caller-%d", i)
	}
	var group sync.WaitGroup
	for i := range calls {
		group.Go(func() { calls[i].reply, calls[i].err = p.via.Infer(p.ctx, calls[i].request) })
	}
	group.Wait()
	served := slices.DeleteFunc(calls, func(call concurrentCall) bool { return wire.ClassOf(call.err) == wire.Exhausted })
	if len(served) < 2 {
		p.skipf("the server took fewer than two of %d callers", callers)
	}
	return served
}
