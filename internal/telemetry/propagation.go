package telemetry

import (
	"context"
	"encoding/hex"

	"go.opentelemetry.io/otel/trace"
)

// A packed trace is a W3C traceparent of version 00, followed by a space and
// the tracestate if there is one:
//
//	00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01 vendor=value
const (
	traceAt   = len("00-")
	spanAt    = traceAt + 32 + 1
	flagsAt   = spanAt + 16 + 1
	parentLen = flagsAt + 2

	// maxState is the length of tracestate that W3C asks everyone to carry.
	// A longer one is left out.
	maxState = 512
)

func pack(sc trace.SpanContext) string {
	if !sc.IsValid() {
		return ""
	}
	traceID, spanID := sc.TraceID(), sc.SpanID()
	b := append(make([]byte, 0, parentLen), "00-"...)
	b = append(hex.AppendEncode(b, traceID[:]), '-')
	b = append(hex.AppendEncode(b, spanID[:]), '-')
	b = hex.AppendEncode(b, []byte{byte(sc.TraceFlags())})
	if state := sc.TraceState().String(); state != "" && len(state) <= maxState {
		b = append(append(b, ' '), state...)
	}
	return string(b)
}

// unpack returns an invalid span context for what pack did not write.
func unpack(packed string) trace.SpanContext {
	if len(packed) < parentLen || packed[:traceAt] != "00-" {
		return trace.SpanContext{}
	}
	config := trace.SpanContextConfig{Remote: true}
	var flags [1]byte
	if !decode(config.TraceID[:], packed[traceAt:]) || !decode(config.SpanID[:], packed[spanAt:]) || !decode(flags[:], packed[flagsAt:]) {
		return trace.SpanContext{}
	}
	config.TraceFlags = trace.TraceFlags(flags[0])
	if len(packed) > parentLen {
		config.TraceState, _ = trace.ParseTraceState(packed[parentLen+1:]) // W3C: a bad state does not void the parent
	}
	return trace.NewSpanContext(config)
}

func decode(into []byte, from string) bool {
	_, err := hex.Decode(into, []byte(from[:2*len(into)]))
	return err == nil
}

// resume makes a message's creation context the parent of spans under ctx.
func resume(ctx context.Context, packed string) context.Context {
	if packed == "" {
		return ctx
	}
	if sc := unpack(packed); sc.IsValid() {
		return trace.ContextWithRemoteSpanContext(ctx, sc)
	}
	return ctx
}
