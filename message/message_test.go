package message_test

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/internal/intent"
	"github.com/eilbote/eilbote/message"
)

const century = 36525 * 24 * time.Hour

type event string

type received struct{ *message.Message }

func mustNew(t testing.TB, body any, options ...message.Option) *message.Message {
	t.Helper()
	m, err := message.New(body, options...)
	require.NoError(t, err)
	return m
}

func TestDefaults(t *testing.T) {
	t.Parallel()
	require.Equal(t, &message.Message{Header: message.Header{Priority: 4}}, mustNew(t, nil, message.Option{}))
}

func TestOptionsSetHeaderAndIntent(t *testing.T) {
	t.Parallel()
	m := mustNew(t, nil,
		message.WithPriority(9), message.WithPriority(0), message.WithType("order"), message.WithCorrelationID("c-1"),
		message.WithReplyTo(message.Queue("Answers")), message.WithGroup("g-1"),
		message.WithTTL(time.Hour), message.WithDelay(time.Minute), message.WithDedupeKey("k", time.Second))
	require.Equal(t, message.Header{Type: "order", CorrelationID: "c-1", ReplyTo: message.Queue("Answers"), Group: "g-1"}, m.Header)
	require.Equal(t, &intent.Intent{TTL: time.Hour, Delay: time.Minute, DedupeKey: "k", DedupeWindow: time.Second}, intent.Of(m))
}

func TestLaterOfDelayAndDeliveryTimeWins(t *testing.T) {
	t.Parallel()
	at := time.Now().Add(time.Hour)
	delay, deliveryTime := message.WithDelay(time.Minute), message.WithDeliveryTime(at)
	require.Equal(t, &intent.Intent{DeliveryTime: at}, intent.Of(mustNew(t, nil, delay, deliveryTime)))
	require.Equal(t, &intent.Intent{Delay: time.Minute}, intent.Of(mustNew(t, nil, deliveryTime, delay)))
	require.Equal(t, &intent.Intent{}, intent.Of(mustNew(t, nil, delay, message.WithDeliveryTime(time.Time{}))))
}

func TestBadOptionsAreRefused(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 1025)
	for want, option := range map[string]message.Option{
		"priority -1 is out of range: use 0 to 9": message.WithPriority(-1),
		"priority 10 is out of range":             message.WithPriority(10),
		"TTL -1ns is negative":                    message.WithTTL(-1),
		"delay -1s is negative":                   message.WithDelay(-time.Second),
		"TTL .* at most 100 years":                message.WithTTL(math.MaxInt64),
		"delay .* at most 100 years":              message.WithDelay(century + 1),
		"window .* at most 100 years":             message.WithDedupeKey("k", century+1),
		"time 9999.* within 100 years":            message.WithDeliveryTime(time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)),
		"time 1000.* within 100 years":            message.WithDeliveryTime(time.Date(1000, 1, 1, 0, 0, 0, 0, time.UTC)),
		"dedupe key is empty":                     message.WithDedupeKey("", time.Second),
		"window is 0s":                            message.WithDedupeKey("k", 0),
		"window is -1s":                           message.WithDedupeKey("k", -time.Second),
		"the type has 1025 bytes: shorten it":     message.WithType(long),
		"correlation ID has 1025 bytes":           message.WithCorrelationID(long),
		"group has 1025 bytes":                    message.WithGroup(long),
		"dedupe key has 1025 bytes":               message.WithDedupeKey(long, time.Second),
		"content type has 1025 bytes":             message.WithCodec(idCodec(long)),
		"has no content type":                     message.WithCodec(idCodec("")),
		"codec is nil":                            message.WithCodec(nil),
		"codec is nil: pass one":                  message.WithCodec((*idCodec)(nil)),
		"ReplyTo.* contains '{'":                  message.WithReplyTo(message.Queue("a{b}")),
		"ReplyTo.* is empty":                      message.WithReplyTo(message.Topic("")),
	} {
		m, err := message.New(&order{}, option)
		require.Nil(t, m, want)
		require.Regexp(t, want, err.Error())
	}

	limit := long[1:]
	mustNew(t, &order{}, message.WithType(limit), message.WithCorrelationID(limit), message.WithGroup(limit),
		message.WithCodec(idCodec(limit)), message.WithDedupeKey(limit, century), message.WithTTL(century),
		message.WithDelay(century), message.WithDeliveryTime(time.Unix(0, 0)), message.WithReplyTo(message.Queue("~temporary")))
}

func TestForwarding(t *testing.T) {
	t.Parallel()
	build := func() *message.Message {
		m := mustNew(t, "hello", message.WithTTL(time.Hour))
		now := time.Unix(1, 0)
		m.Header = message.Header{
			ID: "id", Destination: message.DMQ, Timestamp: now, DeliveryTime: now, Expiration: now, DeliveryCount: 3,
			Type: "t", CorrelationID: "c", ReplyTo: message.Queue("R"), Group: "g", Priority: 0,
		}
		m.Properties = message.Properties{"n": int8(1), "kept": "old"}
		return m
	}
	original := build()
	for _, body := range []any{original, *original, received{original}, &received{original}, struct{ message.Message }{*original}} {
		m := mustNew(t, body, message.WithProperty("kept", "new"), message.WithType("u"), message.WithDelay(time.Second))
		require.Equal(t, message.Header{Type: "u", CorrelationID: "c", ReplyTo: message.Queue("R"), Group: "g"}, m.Header)
		require.Equal(t, message.Properties{"n": int64(1), "kept": "new"}, m.Properties)
		require.Equal(t, original.ContentType, m.ContentType)
		require.Equal(t, "hello", string(m.Body))
		require.Equal(t, &intent.Intent{TTL: time.Hour, Delay: time.Second}, intent.Of(m))
		require.Equal(t, build(), original)
	}
}

func TestForwardingValidatesAgain(t *testing.T) {
	t.Parallel()
	_, err := message.New(&message.Message{Properties: message.Properties{"a b": 1}})
	require.ErrorContains(t, err, `invalid property "a b"`)

	urgent := &message.Message{Header: message.Header{Priority: 11}}
	_, err = message.New(urgent)
	require.ErrorContains(t, err, "priority 11")
	require.Equal(t, 9, mustNew(t, urgent, message.WithPriority(9)).Priority)
}

func TestForwardingLeavesSharedDecodersAlone(t *testing.T) {
	t.Parallel()
	original := mustNew(t, &order{ID: "o-7"}, message.WithCodec(idCodec("application/x-id")))
	m := mustNew(t, original, message.WithCodec(idCodec("application/x-other")))
	require.Len(t, intent.Of(original).Decoders, 1)
	require.Equal(t, "application/x-id", m.ContentType)
	require.Equal(t, order{ID: "o-7"}, mustDecode[order](t, m))
}

func TestNilPointerBodyIsRefused(t *testing.T) {
	t.Parallel()
	for _, body := range []any{(*message.Message)(nil), (*received)(nil), received{}, &received{}, struct{ *received }{}, (*order)(nil)} {
		_, err := message.New(body)
		require.ErrorContains(t, err, fmt.Sprintf("%T", body))
		require.ErrorContains(t, err, "plain nil for an empty")
	}
}

func TestNewAllocatesOnlyTheMessage(t *testing.T) {
	data := []byte("payload")
	var (
		body any = data
		m    *message.Message
		err  error
	)
	at := time.Now()
	allocations := testing.AllocsPerRun(100, func() {
		m, err = message.New(body, message.WithPriority(7), message.WithGroup("g"), message.WithTTL(time.Hour),
			message.WithDeliveryTime(at), message.WithReplyTo(message.DMQ), message.WithDedupeKey("k", time.Hour))
	})
	require.NoError(t, err)
	require.Equal(t, 1, int(allocations))
	require.Same(t, &data[0], &m.Body[0])
	require.Nil(t, m.Properties)
}

func BenchmarkNew(b *testing.B) {
	var body any = make([]byte, 256)
	for name, options := range map[string][]message.Option{
		"plain":      nil,
		"properties": {message.WithProperty("event", "ORDER_SHIPPED"), message.WithProperty("orderId", 7), message.WithPriority(7)},
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := message.New(body, options...); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestDestinationText(t *testing.T) {
	t.Parallel()
	for text, d := range map[string]message.Destination{
		"": {}, "queue:DMQ": message.DMQ, "topic:Bücher/neu": message.Topic("Bücher/neu"), "queue:~t1": message.Queue("~t1"),
	} {
		require.Equal(t, text, d.String())
		require.Equal(t, text == "", d.IsZero())
		data, err := json.Marshal(d)
		require.NoError(t, err)
		require.Equal(t, `"`+text+`"`, string(data))
		got := message.Topic("Old")
		require.NoError(t, json.Unmarshal(data, &got))
		require.Equal(t, d, got)
	}
	require.NotEqual(t, message.Queue("A"), message.Topic("A"))

	for text, want := range map[string]string{
		"Orders": "queue:Name or topic:Name", "queue": "queue:Name or topic:Name", "stream:A": "queue:Name or topic:Name",
		"queue:": "is empty", "topic:a:b": "contains ':'",
	} {
		d := message.DMQ
		require.ErrorContains(t, d.UnmarshalText([]byte(text)), want)
		require.Equal(t, message.DMQ, d)
	}
}
