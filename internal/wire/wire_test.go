package wire_test

import (
	"math"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/oklog/ulid/v2"
	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/internal/address"
	"github.com/eilbote/eilbote/internal/intent"
	"github.com/eilbote/eilbote/internal/wire"
	"github.com/eilbote/eilbote/message"
)

// stored is format 1 of a message with priority 7, the ID of fixedID, the queue Q,
// the type T, the property n = -1 and the text body "hi".
const stored = "\x01\x07" + fixedID + "\x02\x02qQ" + "\x03\x01T" + "\x0a\x01\x02" + "\x0b\x04\x01n\x02\x01" + "\x00hi"

const fixedID = "\x01\x90\x00\x00\x00\x00randomness"

func plain() *wire.Envelope {
	e := &wire.Envelope{ULID: ulid.ULID([]byte(fixedID))}
	e.ID, e.Timestamp = e.ULID.String(), time.UnixMilli(0x019000000000)
	e.ConversationID = e.ID
	e.DeliveryTime, e.Destination = e.Timestamp, message.Destination(address.Physical("", "Q", false))
	return e
}

func full() *wire.Envelope {
	e := plain()
	e.DeadID, e.Origin, e.Trace = ulid.ULID{15: 1}, "topic:News:s@far", "00-trace"
	e.Baggage = "tenant=a"
	e.ConversationID, e.CausationID = ulid.ULID{0: 1}.String(), ulid.ULID{0: 2}.String()
	e.Priority, e.Type, e.CorrelationID, e.Group = 9, "Ü", "\x00", strings.Repeat("g", 300)
	e.ReplyTo = message.Destination(address.Physical("far", "~temporary", true))
	e.DeliveryTime, e.Expiration = e.Timestamp.Add(time.Millisecond), e.Timestamp.Add(time.Hour)
	e.ContentType, e.Body = "application/x-own", []byte{0, 1, 255}
	e.Properties = message.Properties{
		"yes": true, "no": false, "least": int64(math.MinInt64), "zero": int64(0), "whole": 2.0, "infinite": math.Inf(-1),
		"empty": "", "long": strings.Repeat("ü", 200),
	}
	*intent.Of(&e.Message) = intent.Intent{DedupeKey: "k", DedupeWindow: time.Minute}
	return e
}

func TestFormatOneStaysAsItIs(t *testing.T) {
	e := plain()
	e.Priority, e.Type, e.Properties = 7, "T", message.Properties{"n": int64(-1)}
	e.ContentType, e.Body = "text/plain; charset=utf-8", []byte("hi")
	require.Equal(t, stored, string(e.Append(nil)))
	var decoded wire.Envelope
	require.NoError(t, decoded.Decode(stored))
	require.Equal(t, e, &decoded)
}

func TestAnEnvelopeSurvivesARoundTrip(t *testing.T) {
	for _, e := range []*wire.Envelope{plain(), full()} {
		data := string(e.Append(nil))
		var whole, header wire.Envelope
		require.NoError(t, whole.Decode(data))
		require.Equal(t, e, &whole)
		require.NoError(t, header.DecodeHeader(data))
		e.Body = nil
		require.Equal(t, e, &header)
		require.Equal(t, e.Key(), wire.KeyOf(data[:min(len(data), 64)]))
	}
	require.NotEqual(t, plain().Key(), full().Key(), "a dead copy has a key of its own")
}

func TestAConversationStoresOnlyWhatCannotBeDerived(t *testing.T) {
	first, second := ulid.ULID{0: 1}, ulid.ULID{0: 2}
	bare := string(plain().Append(nil))
	for fields, ids := range map[string][2]string{
		"":                            {plain().ID, ""},
		"\x13\x10" + string(first[:]): {first.String(), first.String()},
		"\x12\x10" + string(first[:]): {first.String(), ""},
		"\x12\x10" + string(first[:]) + "\x13\x10" + string(second[:]): {first.String(), second.String()},
	} {
		e := plain()
		e.ConversationID, e.CausationID = ids[0], ids[1]
		buffer := e.Append(nil)
		require.Equal(t, bare[:18]+fields+bare[18:], string(buffer), "the journal's index needs them right after the ID")
		var decoded wire.Envelope
		require.NoError(t, decoded.Decode(string(buffer)))
		require.Equal(t, e, &decoded)
		require.Zero(t, testing.AllocsPerRun(10, func() { e.Append(buffer[:0]) }))
	}
}

func TestFieldsOfALaterReleaseArePreserved(t *testing.T) {
	const later = "\xc8\x03new\xc9\x00"
	var e wire.Envelope
	require.NoError(t, e.Decode(stored[:18]+later+stored[18:]))
	require.Equal(t, "T", e.Type)
	require.Equal(t, strings.TrimSuffix(stored, "\x00hi")+later+"\x00hi", string(e.Append(nil)))
}

func TestADamagedHeaderIsMalformed(t *testing.T) {
	damaged := []string{"not ours, and long enough for an ID", "\x01\x0a" + stored[2:]}
	for _, field := range []string{
		"\x01\x01x", "\x02\x01q", "\x02\x02xQ", "\x02\x03q@b", "\x07\x01\x01", "\x08\x01\x80", "\x0a\x01\x63",
		"\x0b\x02\x01n", "\x0b\x03\x01n\x03", "\x0b\x03\x01n\x63", "\x0e\x01\x01", "\x12\x01x", "\x13\x00",
		"\x03\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
	} {
		damaged = append(damaged, stored[:18]+field+stored[18:])
	}
	e := full()
	e.Body = nil
	for data := string(e.Append(nil)); data != ""; damaged = append(damaged, data) {
		data = data[:len(data)-1]
	}
	for _, data := range damaged {
		require.ErrorIs(t, new(wire.Envelope).Decode(data), message.ErrMalformed, "%q", data)
	}
	require.ErrorContains(t, new(wire.Envelope).Decode("\x02"+stored[1:]), "upgrade")
	require.Empty(t, wire.KeyOf("junk"))
}

func TestMillisRoundsUp(t *testing.T) {
	for d, want := range map[time.Duration]int64{0: 0, 1: 1, time.Millisecond: 1, time.Millisecond + 1: 2} {
		require.Equal(t, want, wire.Millis(d))
	}
}

// What decodes can be stored again, as a dead copy is, and then stays the same.
func FuzzDecode(f *testing.F) {
	for _, seed := range []string{"", stored, string(full().Append(nil)), stored[:18] + "\xc8\x01x\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data string) {
		var first, second wire.Envelope
		wire.KeyOf(data)
		if err := first.Decode(data); err != nil {
			require.ErrorIs(t, err, message.ErrMalformed)
			return
		}
		again := string(first.Append(nil))
		require.NoError(t, second.Decode(again))
		require.Equal(t, again, string(second.Append(nil)))
		require.Equal(t, first.Body, second.Body)
		require.Equal(t, first.Key(), wire.KeyOf(again))
	})
}

func TestAHeaderKeepsNoBodyInMemory(t *testing.T) {
	sent := wire.Envelope{Message: message.Message{
		Header:     message.Header{CorrelationID: "order-17", Destination: message.Queue("orders")},
		Properties: message.Properties{"customer": "c-4"}, Body: make([]byte, 1<<20),
	}}
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, kept := heap(), make([]message.Message, 100)
	for i := range kept {
		var e wire.Envelope
		require.NoError(t, e.Decode(string(sent.Append(nil))))
		kept[i] = message.Message{Header: e.Header, Properties: e.Properties}
	}
	require.Less(t, heap()-before, int64(5<<20))
	require.Equal(t, "order-17", kept[99].CorrelationID)
}
