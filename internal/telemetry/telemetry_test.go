package telemetry_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"
	"testing"
	"testing/slogtest"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/eilbote/eilbote/internal/telemetry"
)

const parent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"

type recording struct {
	*telemetry.Telemetry
	spans   *tracetest.SpanRecorder
	reader  *sdkmetric.ManualReader
	tracers *sdktrace.TracerProvider
	meters  *sdkmetric.MeterProvider
}

func record() recording {
	r := recording{spans: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader()}
	r.tracers = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.spans))
	r.meters = sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader))
	r.Telemetry = telemetry.New(r.tracers, r.meters)
	return r
}

// points returns a metric's values, or a histogram's counts, by the labels that vary.
func (r recording) points(t *testing.T, name string) map[string]float64 {
	var all metricdata.ResourceMetrics
	require.NoError(t, r.reader.Collect(t.Context(), &all))
	points := map[string]float64{}
	add := func(set attribute.Set, v float64) {
		var labels []string
		for _, key := range []attribute.Key{"messaging.destination.name", "messaging.destination.subscription.name", "eilbote.state", "eilbote.reason", "eilbote.outbox", "error.type"} {
			if v, ok := set.Value(key); ok {
				labels = append(labels, v.AsString())
			}
		}
		points[strings.Join(labels, " ")] += v
	}
	for _, scope := range all.ScopeMetrics {
		for _, m := range scope.Metrics {
			if m.Name != name {
				continue
			}
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, float64(p.Value))
				}
			case metricdata.Gauge[int64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, float64(p.Value))
				}
			case metricdata.Gauge[float64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, p.Value)
				}
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, float64(p.Count))
				}
			}
		}
	}
	return points
}

func lifeOfAMessage(ctx context.Context, t *telemetry.Telemetry, failure error) {
	m := telemetry.Ref{ID: "m1", Size: 3, DeliveryCount: 1}
	var op telemetry.Op
	m.Trace, op = t.Send(ctx, "Orders", m)
	op.End(nil)
	t.Relay("Orders", m).End(nil)
	_, op = t.Process(ctx, "CreateBill", "Orders", "bills", []telemetry.Ref{m})
	op.End(failure)
	t.Retried("Orders", "bills")
	t.Dead("Orders", "bills", "REJECTED", m)
	t.Receive(ctx, "DMQ", "", m)
}

// The global providers can be set only once in a process, so one test covers before and after.
func TestFreeUntilGlobalProvidersAreSet(t *testing.T) {
	if _, set := otel.GetTracerProvider().(*sdktrace.TracerProvider); set {
		t.Skip("an earlier run of this test set the global providers")
	}
	require.True(t, telemetry.IsPlaceholder(otel.GetTracerProvider()))
	early := telemetry.New(nil, nil)
	require.Zero(t, testing.AllocsPerRun(100, func() { lifeOfAMessage(context.Background(), early, fs.ErrClosed) }))

	r := record()
	otel.SetTracerProvider(r.tracers)
	otel.SetMeterProvider(r.meters)
	lifeOfAMessage(t.Context(), early, nil)
	require.Len(t, r.spans.Ended(), 5)
	require.Equal(t, map[string]float64{"Orders": 1}, r.points(t, "messaging.client.sent.messages"))
}

func TestOneTraceFollowsAMessage(t *testing.T) {
	r := record()
	lifeOfAMessage(t.Context(), r.Telemetry, fmt.Errorf("bill: %w", &fs.PathError{Op: "open", Path: "\xff", Err: fs.ErrNotExist}))

	spans := r.spans.Ended()
	var names []string
	for _, s := range spans {
		names = append(names, s.Name()+" "+s.SpanKind().String())
	}
	require.Equal(t, []string{"send Orders producer", "relay Orders client", "process Orders consumer", "dead-letter Orders client", "receive DMQ client"}, names)
	send, process := spans[0].SpanContext(), spans[2]
	for _, s := range spans[1:] {
		require.Equal(t, send.TraceID(), s.SpanContext().TraceID())
		require.Equal(t, send.SpanID(), s.Parent().SpanID())
	}
	require.Equal(t, send.SpanID(), process.Links()[0].SpanContext.SpanID())
	require.Equal(t, sdktrace.Status{Code: codes.Error, Description: "bill: open \uFFFD: file does not exist"}, process.Status())
	require.Subset(t, process.Attributes(), []attribute.KeyValue{
		attribute.String("messaging.system.name", "eilbote"), attribute.String("messaging.operation.type", "process"),
		attribute.String("messaging.message.id", "m1"), attribute.String("eilbote.listener", "CreateBill"),
	})

	require.Equal(t, map[string]float64{"Orders bills": 1, "DMQ": 1}, r.points(t, "messaging.client.consumed.messages"))
	require.Equal(t, map[string]float64{"Orders bills fs.PathError": 1}, r.points(t, "messaging.process.duration"))
	require.Equal(t, map[string]float64{"Orders": 2}, r.points(t, "messaging.client.operation.duration"))
	require.Equal(t, map[string]float64{"Orders bills": 1}, r.points(t, "eilbote.retried.messages"))
	require.Equal(t, map[string]float64{"Orders bills REJECTED": 1}, r.points(t, "eilbote.dead.messages"))
}

func TestABatchOnlyLinks(t *testing.T) {
	r := record()
	_, op := r.Process(t.Context(), "L", "Orders", "", []telemetry.Ref{{Trace: parent}, {}, {Trace: parent}})
	op.End(nil)
	span := r.spans.Ended()[0]
	require.False(t, span.Parent().IsValid())
	require.Len(t, span.Links(), 2)
	require.Contains(t, span.Attributes(), attribute.Int("messaging.batch.message_count", 3))
	require.Equal(t, map[string]float64{"Orders": 3}, r.points(t, "messaging.client.consumed.messages"))
}

func TestAnUntracedProcessPassesTheTraceOn(t *testing.T) {
	untraced := telemetry.New(noop.NewTracerProvider(), nil)
	for in, want := range map[string]string{
		parent: parent, parent + " a=1,b=2": parent + " a=1,b=2", parent + " no state": parent,
		"": "", parent[:54]: "", "ff" + parent[2:]: "", strings.Replace(parent, "4b", "zz", 1): "",
	} {
		ctx, _ := untraced.Process(t.Context(), "L", "In", "", []telemetry.Ref{{Trace: in}})
		out, _ := untraced.Send(ctx, "Out", telemetry.Ref{})
		require.Equal(t, want, out)
	}
}

func TestLabelsAreBounded(t *testing.T) {
	r := record()
	for i := range 1000 {
		for _, name := range []string{"~reply", "Queue", "no name "} {
			_, op := r.Send(t.Context(), fmt.Sprint(name, i), telemetry.Ref{})
			op.End(nil)
		}
	}
	points := r.points(t, "messaging.client.sent.messages")
	require.Len(t, points, 252)
	require.InDelta(t, 1000, points["(temporary)"], 0)
	require.InDelta(t, 1750, points["(other)"], 0)
	require.Equal(t, "send", r.spans.Ended()[0].Name())
}

func TestGaugesAreReadAtCollection(t *testing.T) {
	r := record()
	stop := r.ObserveMailboxes(func(context.Context) ([]telemetry.Mailbox, error) {
		return []telemetry.Mailbox{
			{Destination: "T", Subscription: "~a", Ready: 1, InFlight: 2, Waiting: 4, Oldest: time.Second, Dropped: map[string]int64{"EXPIRED": 1}},
			{Destination: "T", Subscription: "~b", Ready: 10, Oldest: 3 * time.Second, Dropped: map[string]int64{"EXPIRED": 2}},
		}, nil
	})
	r.ObserveOutboxes(func(context.Context) ([]telemetry.Outbox, error) {
		return []telemetry.Outbox{{Name: "sql", Length: 7, Lag: 2 * time.Second}}, errors.New("another outbox is out of reach")
	})
	require.Equal(t, map[string]float64{"T (temporary) ready": 11, "T (temporary) in_flight": 2, "T (temporary) waiting": 4}, r.points(t, "eilbote.depth"))
	require.Equal(t, map[string]float64{"T (temporary)": 13}, r.points(t, "eilbote.backlog"))
	require.Equal(t, map[string]float64{"T (temporary)": 3}, r.points(t, "eilbote.oldest.age"))
	require.Equal(t, map[string]float64{"T (temporary) EXPIRED": 3}, r.points(t, "eilbote.dropped.messages"))
	require.Equal(t, map[string]float64{"sql": 7}, r.points(t, "eilbote.outbox.length"))
	require.Equal(t, map[string]float64{"sql": 2}, r.points(t, "eilbote.outbox.lag"))
	stop()
	require.Empty(t, r.points(t, "eilbote.backlog"))
}

func TestLoggerIsAValidHandler(t *testing.T) {
	var out bytes.Buffer
	slogtest.Run(t, func(*testing.T) slog.Handler {
		out.Reset()
		return telemetry.Logger(slog.New(slog.NewJSONHandler(&out, nil))).Handler()
	}, func(t *testing.T) (fields map[string]any) {
		require.NoError(t, json.Unmarshal(out.Bytes(), &fields))
		return fields
	})
}

func TestLogsCarryEachIDOnceAtTheTopLevel(t *testing.T) {
	var out bytes.Buffer
	log := telemetry.Logger(telemetry.Logger(slog.New(slog.NewTextHandler(&out, nil))))
	ctx := trace.ContextWithSpanContext(t.Context(), trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}}))
	ctx = &telemetry.Delivery{Context: ctx, Listener: "L", MessageID: "m1"}
	const ids = "trace_id=01000000000000000000000000000000 span_id=0200000000000000"

	log.InfoContext(ctx, "plain")
	log.With("a", 1).WithGroup("g").With("b", 2).InfoContext(ctx, "grouped", "c", 3)
	log.With("listener", "own").InfoContext(ctx, "own", "message_id", "own")
	log.InfoContext(t.Context(), "outside")
	require.Contains(t, out.String(), "msg=plain listener=L message_id=m1 "+ids+"\n")
	require.Contains(t, out.String(), "msg=grouped a=1 listener=L message_id=m1 "+ids+" g.b=2 g.c=3\n")
	require.Contains(t, out.String(), "msg=own listener=own message_id=own "+ids+"\n")
	require.Contains(t, out.String(), "msg=outside\n")
}

func BenchmarkSendAndProcess(b *testing.B) {
	for name, t := range map[string]*telemetry.Telemetry{
		"off":     telemetry.New(noop.NewTracerProvider(), metricnoop.NewMeterProvider()),
		"metrics": telemetry.New(noop.NewTracerProvider(), record().meters),
		"traces":  telemetry.New(sdktrace.NewTracerProvider(), metricnoop.NewMeterProvider()),
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				packed, op := t.Send(context.Background(), "Orders", telemetry.Ref{ID: "m1"})
				op.End(nil)
				_, op = t.Process(context.Background(), "L", "Orders", "", []telemetry.Ref{{ID: "m1", Trace: packed}})
				op.End(nil)
			}
		})
	}
}
