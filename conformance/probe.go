package conformance

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/conformance/internal/wire"
)

const (
	detailBytes = 400
	// shownFailures bounds the evidence of a rule that fails in many parts.
	shownFailures = 2
)

// check is a rule and the code that tests it.
type check struct {
	Rule
	over transports
	run  func(*probe)
}

// transports says what a check runs over.
type transports int

const (
	overREST transports = iota
	overGRPC
	// overEach runs the check once for each transport that has an address.
	overEach
	// overBoth runs it once, with both.
	overBoth
)

func (t transports) String() string {
	return [...]string{"REST", "gRPC", "each transport", "REST and gRPC"}[t]
}

// probe is to a check what testing.T is to a test. It lives for one rule, and
// the methods that can fail or skip belong to the rule's own goroutine.
type probe struct {
	*session
	ctx context.Context
	via link

	labels   []string
	findings []finding
}

// finding is how one part of a rule ended.
type finding struct {
	status    Status
	label     string
	message   string
	exchanges []wire.Exchange
}

func (s *session) run(ctx context.Context, c check) Result {
	p := &probe{session: s, ctx: ctx}
	for _, l := range s.links {
		if c.over == overEach || c.over == l.kind || c.over == overBoth && len(s.links) == 2 && l.kind == overREST {
			p.via = l
			label := l.kind
			if c.over == overBoth {
				label = overBoth
			}
			s.log.Take()
			p.part(label.String(), func() { c.run(p) })
		}
	}
	if len(p.findings) == 0 {
		return Result{Rule: c.Rule, Status: Skip, Detail: "needs an address for " + c.over.String()}
	}
	return summarize(c.Rule, p.findings)
}

// part runs f, which failf or skipf may end without ending the rest of the rule.
func (p *probe) part(label string, f func()) {
	p.labels = append(p.labels, label)
	earlier := len(p.findings)
	defer func() {
		outcome := finding{status: Pass}
		switch stop := recover().(type) {
		case nil:
		case finding:
			outcome = stop
		default:
			panic(stop)
		}
		// A part that only holds other parts passes nothing by itself.
		if outcome.status != Pass || len(p.findings) == earlier {
			outcome.label, outcome.exchanges = strings.Join(p.labels, " "), p.log.Take()
			p.findings = append(p.findings, outcome)
		}
		p.labels = p.labels[:len(p.labels)-1]
	}()
	f()
}

func summarize(rule Rule, findings []finding) Result {
	byStatus := map[Status][]finding{}
	for _, f := range findings {
		byStatus[f.status] = append(byStatus[f.status], f)
	}
	result := Result{Rule: rule, Status: Skip, Detail: describe(byStatus[Skip])}
	var evidence []finding
	if failed := byStatus[Fail]; len(failed) > 0 {
		result.Status, result.Detail, evidence = Fail, describe(failed), failed[:min(len(failed), shownFailures)]
	} else if passed := byStatus[Pass]; len(passed) > 0 {
		result.Status, evidence = Pass, passed[len(passed)-1:]
		if result.Detail != "" {
			result.Detail = "skipped " + strings.ReplaceAll(result.Detail, "\n", "\nskipped ")
		}
	} else {
		evidence = findings[len(findings)-1:]
	}
	for _, f := range evidence {
		for _, exchange := range f.exchanges {
			result.Exchanges = append(result.Exchanges, Exchange(exchange))
		}
	}
	return result
}

// describe gives one line to each distinct message.
func describe(findings []finding) string {
	var messages []string
	labels := map[string][]string{}
	for _, f := range findings {
		if labels[f.message] == nil {
			messages = append(messages, f.message)
		}
		labels[f.message] = append(labels[f.message], f.label)
	}
	for i, message := range messages {
		messages[i] = strings.Join(labels[message], ", ") + ": " + message
	}
	return strings.Join(messages, "\n")
}

func (p *probe) stop(status Status, format string, args ...any) {
	message := p.log.Clean(fmt.Sprintf(format, args...), detailBytes)
	panic(finding{status: status, message: strings.ReplaceAll(message, "\n", `\n`)})
}

func (p *probe) failf(format string, args ...any) { p.stop(Fail, format, args...) }
func (p *probe) skipf(format string, args ...any) { p.stop(Skip, format, args...) }

func (p *probe) must(err error) {
	if err != nil {
		p.failf("%v", err)
	}
}

func (p *probe) expect(ok bool, format string, args ...any) {
	if !ok {
		p.failf(format, args...)
	}
}

// member fails unless an object's member is of one of the kinds.
func (p *probe) member(object wire.Value, name string, kinds ...string) wire.Value {
	value := object.Get(name)
	p.expect(slices.Contains(kinds, value.Kind()), "%q is %s, not %s", name, value.Kind(), kinds[0])
	return value
}

// parse fails unless the data is JSON.
func (p *probe) parse(data []byte) wire.Value {
	value, err := wire.ParseJSON(data)
	p.must(err)
	return value
}

// call fails unless the call succeeds.
func (p *probe) call(op wire.Op, model, version string) wire.Value {
	answer, err := p.via.Call(p.ctx, op, model, version)
	p.must(err)
	return answer
}

// infer fails unless the request succeeds.
func (p *probe) infer(req wire.Request) *wire.Reply {
	reply, err := p.via.Infer(p.ctx, req)
	p.must(err)
	return reply
}

// inferHTTP fails unless the request succeeds.
func (p *probe) inferHTTP(req wire.HTTPRequest) *wire.Reply {
	reply, err := p.rest.InferHTTP(p.ctx, req)
	p.must(err)
	return reply
}

func (p *probe) tryCall(op wire.Op, model, version string) error {
	_, err := p.via.Call(p.ctx, op, model, version)
	return err
}

func (p *probe) tryInfer(req wire.Request) error {
	_, err := p.via.Infer(p.ctx, req)
	return err
}

func (p *probe) tryHTTP(req wire.HTTPRequest) error {
	_, err := p.rest.Do(p.ctx, req)
	return err
}

func (p *probe) encode(req wire.Request) wire.HTTPRequest {
	encoded, err := req.HTTP()
	p.must(err)
	return encoded
}

// edit encodes a request after change has altered its JSON. Object members come
// out in alphabetical order.
func (p *probe) edit(req wire.Request, change func(body, firstInput map[string]any)) wire.HTTPRequest {
	encoded := p.encode(req)
	body := p.parse(encoded.Body)
	change(body.Object(), body.Get("inputs").List()[0].Object())
	data, err := json.Marshal(body.Any)
	p.must(err)
	encoded.Body = data
	return encoded
}

// refused fails unless err is the server's refusal, of one of the classes if any are given.
func (p *probe) refused(err error, classes ...wire.Class) {
	class := wire.ClassOf(err)
	p.expect(err != nil, "the request was accepted")
	p.expect(class != wire.NotRefused, "no error status: %v", err)
	if len(classes) > 0 {
		p.expect(slices.Contains(classes, class), "refused as %q, not %q: %v", class, classes[0], err)
	}
}

// invalid fails unless the server refused and blamed the request.
func (p *probe) invalid(err error) { p.refused(err, wire.Invalid) }

// offered skips the rule when err shows that the server lacks an extension
// which it does not claim to have.
func (p *probe) offered(extension string, err error) {
	class := wire.ClassOf(err)
	if (class == wire.NotFound || class == wire.Unimplemented) && !slices.Contains(p.extensions, extension) {
		p.skipf("the server has no %s", extension)
	}
}

// works is offered, and fails on any other error.
func (p *probe) works(extension string, err error) {
	p.offered(extension, err)
	p.must(err)
}

func (p *probe) needStress() {
	if !p.Stress {
		p.skipf("could disturb the server: allow it with --stress")
	}
}
