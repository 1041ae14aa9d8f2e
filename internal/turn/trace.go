package turn

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
)

// startSpan begins a child of the span that Caddy's tracing directive made, if
// any. That directive sets no global provider, so the parent's is used.
func startSpan(ctx context.Context, name string) (context.Context, trace.Span) {
	parent := trace.SpanFromContext(ctx)
	if !parent.IsRecording() {
		return ctx, nil
	}
	return parent.TracerProvider().Tracer("responses_gateway").Start(ctx, name, trace.WithSpanKind(trace.SpanKindClient))
}

func endSpan(span trace.Span, failed bool, attributes ...attribute.KeyValue) {
	if span == nil {
		return
	}
	if span.SetAttributes(attributes...); failed {
		span.SetStatus(codes.Error, "")
	}
	span.End()
}
