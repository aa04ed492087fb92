package telemetry

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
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
	r.shareID(call)
	began := time.Now()
	var tokens tokenCounts
	var err error
	if call.Model == nil {
		err = run(ctx)
	} else {
		err = t.measure(ctx, r, call.Model, &tokens, run)
	}
	t.log(ctx, r, began, err, func() (attrs []slog.Attr) {
		if call.ID != "" && call.ID != r.id {
			attrs = append(attrs, slog.String("id", fmt.Sprintf("%.*s", maxIDBytes, call.ID)))
		}
		if call.Model != nil {
			attrs = append(attrs, slog.String("model", call.Model.Name), slog.String("version", call.Model.Version))
		}
		if generated := tokens.generated.Load(); generated > 0 {
			attrs = append(attrs, slog.Int64("prompt_tokens", tokens.prompt.Load()), slog.Int64("generated_tokens", generated))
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

type tokenCounts struct{ prompt, generated atomic.Int64 }

func (t *Telemetry) measure(ctx context.Context, r *request, model *models.LoadedModel, tokens *tokenCounts, run func(context.Context) error) (err error) {
	if r.span != nil {
		var span trace.Span
		ctx, span = t.tracing.Start(ctx, "infer "+model.Name)
		defer func() { endModelSpan(span, model, tokens, err) }()
	}
	span := trace.SpanFromContext(ctx)
	generation := sync.OnceValue(func() *generationMetrics { return t.models.generationOf(model.Name) })
	ctx = runtimes.WithTokenObserver(ctx, func(token runtimes.Token) {
		generation().observe(token)
		if token.Count == 1 {
			tokens.prompt.Add(int64(token.PromptTokens))
		}
		if tokens.generated.Add(1) == 1 {
			span.AddEvent("first token")
		}
	})

	calls, began := t.models.callsOf(model), time.Now()
	calls.inFlight.Inc()
	defer calls.inFlight.Dec()
	err = run(ctx)
	calls.observe(time.Since(began), err)
	return err
}

func endModelSpan(span trace.Span, model *models.LoadedModel, tokens *tokenCounts, err error) {
	span.SetAttributes(attribute.String("ortserve.model.name", model.Name), attribute.String("ortserve.model.version", model.Version),
		attribute.String("ortserve.device", model.Info.Device))
	if generated := tokens.generated.Load(); generated > 0 {
		span.SetAttributes(attribute.String("gen_ai.request.model", model.Name),
			attribute.Int64("gen_ai.usage.input_tokens", tokens.prompt.Load()), attribute.Int64("gen_ai.usage.output_tokens", generated))
	}
	if err != nil {
		markFailed(span, v2.KindOf(err))
	}
	span.End()
}
