package telemetry

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/ortserve/ortserve/models"
	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

// Intercept is the repository's [models.Interceptor]. It writes the request's
// line in the log, since only here are the model and the body's id known.
func (t *Telemetry) Intercept(ctx context.Context, call *models.Call, run func(context.Context) error) error {
	r := requestOf(ctx)
	if call.IsStep {
		// The ensemble's own call has the line.
		return t.measure(ctx, r, call.Model, &progress{began: time.Now()}, run)
	}
	r.shareID(call)
	p := &progress{began: time.Now()}
	var err error
	if call.Model == nil {
		err = run(ctx)
	} else {
		err = t.measure(ctx, r, call.Model, p, run)
	}
	t.log(ctx, r, p.began, err, func() (attrs []slog.Attr) {
		if call.ID != "" && call.ID != r.id {
			attrs = append(attrs, slog.String("id", fmt.Sprintf("%.*s", maxIDBytes, call.ID)))
		}
		if call.Model != nil {
			attrs = append(attrs, slog.String("model", call.Model.Name), slog.String("version", call.Model.Version))
			attrs = append(attrs, p.logAttrs()...)
		}
		return attrs
	})
	if err != nil {
		return loggedError{err}
	}
	return nil
}

// shareID gives a request and its call one id, unless the caller gave them two.
func (r *request) shareID(call *models.Call) {
	switch {
	case r.isStream:
	case call.ID == "":
		call.ID = r.id
	case r.madeUpID && isFitID(call.ID):
		r.id, r.madeUpID = call.ID, false
		if r.replyHeader != nil {
			r.replyHeader.Set(idHeader, r.id)
		}
	}
}

func (t *Telemetry) measure(ctx context.Context, r *request, model *models.LoadedModel, p *progress, run func(context.Context) error) (err error) {
	if r.span != nil {
		var span trace.Span
		ctx, span = t.tracing.Start(ctx, "infer "+model.Name)
		defer func() { endModelSpan(span, model, p, err) }()
	}
	span := trace.SpanFromContext(ctx)
	generation := sync.OnceValue(func() *generationMetrics { return t.models.generationOf(engineOf(model)) })
	ctx = runtimes.WithTokenObserver(p.within(ctx), func(token runtimes.Token) {
		generation().observe(token)
		if p.addToken(token) {
			span.AddEvent("first token")
		}
	})

	calls := t.models.callsOf(model)
	calls.inFlight.Inc()
	defer calls.inFlight.Dec()
	err = run(ctx)
	took := time.Since(p.began)
	calls.observe(took, err)
	if err == nil && p.generatedTokens.Load() > 0 {
		generation().observeCall(p.timeInQueue(), took)
	}
	return err
}

// endModelSpan gives times as vLLM's spans do, under its names and in seconds.
func endModelSpan(span trace.Span, model *models.LoadedModel, p *progress, err error) {
	span.SetAttributes(attribute.String("ortserve.model.name", model.Name), attribute.String("ortserve.model.version", model.Version),
		attribute.String("ortserve.device", model.Info.Device),
		attribute.Float64("gen_ai.latency.time_in_queue", p.timeInQueue().Seconds()), attribute.Float64("gen_ai.latency.e2e", time.Since(p.began).Seconds()))
	if generated := p.generatedTokens.Load(); generated > 0 {
		span.SetAttributes(attribute.String("gen_ai.request.model", model.Name),
			attribute.Int64("gen_ai.usage.input_tokens", p.promptTokens.Load()), attribute.Int64("gen_ai.usage.output_tokens", generated),
			attribute.Float64("gen_ai.latency.time_to_first_token", p.timeToFirstToken().Seconds()))
	}
	if err != nil {
		markFailed(span, v2.KindOf(err))
	}
	span.End()
}
