package telemetry

import (
	"context"
	"log/slog"
	"slices"

	"go.opentelemetry.io/otel/trace"
)

type deliveryKey struct{}

// A Delivery is the context of a handler's run, for Logger. Embed it in something that is
// on the heap anyway, and it costs no allocation.
type Delivery struct {
	context.Context
	Listener, MessageID string
}

// Value implements context.Context.
func (d *Delivery) Value(key any) any {
	if _, ok := key.(deliveryKey); ok {
		return d
	}
	return d.Context.Value(key)
}

// Logger returns a logger that writes to l, and adds listener, message_id,
// trace_id and span_id to each record whose context has them. They stay
// outside any group opened later, and yield to a record's own attributes of
// those names. A logger that already does so is returned as it is.
func Logger(l *slog.Logger) *slog.Logger {
	if _, ok := l.Handler().(*logHandler); ok {
		return l
	}
	return slog.New(&logHandler{next: l.Handler(), ungrouped: l.Handler()})
}

// Undecorated returns the handler that l writes to, without what Logger adds.
func Undecorated(l *slog.Logger) slog.Handler {
	if h, ok := l.Handler().(*logHandler); ok {
		return h.next
	}
	return l.Handler()
}

type logHandler struct {
	next      slog.Handler
	ungrouped slog.Handler                      // next, as it was before the first group
	grouping  []func(slog.Handler) slog.Handler // the steps from ungrouped to next
	keys      []string                          // of the attributes in ungrouped
}

func (h *logHandler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.next.Enabled(ctx, level)
}

func (h *logHandler) Handle(ctx context.Context, r slog.Record) error {
	ids := slices.DeleteFunc(identity(ctx), func(id slog.Attr) bool { return h.has(r, id.Key) })
	if len(ids) == 0 {
		return h.next.Handle(ctx, r)
	}
	if len(h.grouping) == 0 {
		r = r.Clone()
		r.AddAttrs(ids...)
		return h.next.Handle(ctx, r)
	}
	next := h.ungrouped.WithAttrs(ids)
	for _, step := range h.grouping {
		next = step(next)
	}
	return next.Handle(ctx, r)
}

// has reports whether r would show key at its top level anyway.
func (h *logHandler) has(r slog.Record, key string) bool {
	if len(h.grouping) == 0 {
		for a := range r.Attrs {
			if a.Key == key {
				return true
			}
		}
	}
	return slices.Contains(h.keys, key)
}

func (h *logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	if len(h.grouping) > 0 {
		return h.then(func(next slog.Handler) slog.Handler { return next.WithAttrs(slices.Clone(attrs)) })
	}
	keys := slices.Clip(h.keys)
	for _, a := range attrs {
		keys = append(keys, a.Key)
	}
	next := h.next.WithAttrs(attrs)
	return &logHandler{next: next, ungrouped: next, keys: keys}
}

func (h *logHandler) WithGroup(name string) slog.Handler {
	return h.then(func(next slog.Handler) slog.Handler { return next.WithGroup(name) })
}

func (h *logHandler) then(step func(slog.Handler) slog.Handler) slog.Handler {
	return &logHandler{next: step(h.next), ungrouped: h.ungrouped, grouping: append(slices.Clip(h.grouping), step), keys: h.keys}
}

func identity(ctx context.Context) []slog.Attr {
	var ids []slog.Attr
	if d, ok := ctx.Value(deliveryKey{}).(*Delivery); ok {
		ids = append(ids, slog.String("listener", d.Listener))
		if d.MessageID != "" {
			ids = append(ids, slog.String("message_id", d.MessageID))
		}
	}
	if sc := trace.SpanContextFromContext(ctx); sc.IsValid() {
		ids = append(ids, slog.String("trace_id", sc.TraceID().String()), slog.String("span_id", sc.SpanID().String()))
	}
	return ids
}
