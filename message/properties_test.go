package message_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/message"
)

func TestPropertyValuesTakeFourTypes(t *testing.T) {
	t.Parallel()
	type flag bool
	for value, want := range map[any]any{
		true: true, flag(true): true, "": "", event("PAID"): "PAID",
		-1: int64(-1), int8(-8): int64(-8), int32(32): int64(32), time.Second: int64(1e9),
		uint8(255): int64(255), uint64(math.MaxInt64): int64(math.MaxInt64),
		2.0: 2.0, float32(0.5): 0.5,
	} {
		require.Equal(t, message.Properties{"p": want}, mustNew(t, nil, message.WithProperty("p", value)).Properties)
	}
	for _, value := range []any{nil, []byte("x"), time.Now(), new(string), 1i, message.Map{}} {
		_, err := message.New(nil, message.WithProperty("p", value))
		require.ErrorContains(t, err, fmt.Sprintf(`invalid property "p": the type %T is not supported: use a bool`, value))
	}
	_, err := message.New(nil, message.WithProperty("p", uint64(math.MaxInt64)+1))
	require.ErrorContains(t, err, "9223372036854775808 overflows int64")
}

func TestPropertyNames(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"a", "_", "$1", "größe", "注文", "android", "jmsType", "JMS", "JMSish", "li\u212Ae"} {
		m := mustNew(t, nil, message.WithProperty(name, 7))
		require.True(t, mustParse(t, name+" = 7").Matches(m), name)
	}
	for name, want := range map[string]string{
		"": "is empty", "1st": "starts with '1'", "order-id": "contains '-'", "a.b": "contains '.'", "a\xff": "contains",
		"like": "LIKE is a selector keyword", "Null": "NULL is a selector keyword",
		"JMSXUserID": "prefix JMSX is reserved", "JMS_tag": "prefix JMS_ is reserved",
		"JMSType": "reserved for a header", "JMSExpiration": "reserved for a header", "JMSXGroupID": "WithGroup",
	} {
		_, err := message.New(nil, message.WithProperty(name, 7))
		require.ErrorContains(t, err, want, name)
	}
}

func TestPropertyLimits(t *testing.T) {
	t.Parallel()
	var many []message.Option
	for i := range 128 {
		many = append(many, message.WithProperty(fmt.Sprint("p", i), i))
	}
	var dead []message.Option
	for _, name := range []string{
		message.DeadID, message.DeadReason, message.DeadError, message.DeadDestination,
		message.DeadSubscription, message.DeadDeliveries, message.DeadTime,
	} {
		dead = append(dead, message.WithProperty(name, strings.Repeat("x", 16<<10)))
	}

	full := mustNew(t, nil, many...)
	require.Len(t, mustNew(t, full, dead...).Properties, 135)
	_, err := message.New(full, message.WithProperty("deadline", 1))
	require.ErrorContains(t, err, "129 properties: keep at most 128")

	large := mustNew(t, nil, message.WithProperty("n", 1), message.WithProperty("s", strings.Repeat("x", 64<<10-10)))
	require.Len(t, mustNew(t, large, dead...).Properties, 9)
	_, err = message.New(large, message.WithProperty("t", ""))
	require.ErrorContains(t, err, "65537 bytes of names and values: keep at most 65536")

	_, err = message.New(nil, message.WithProperty(message.DeadError, strings.Repeat("x", 16<<10+1)))
	require.ErrorContains(t, err, `"deadError" has 16385 bytes`)
}

// outcome is a reader's value, or nil for an error that names the property.
func outcome[T comparable](t *testing.T, read func(string) (T, error)) any {
	t.Helper()
	value, err := read("p")
	if err == nil {
		return value
	}
	require.ErrorContains(t, err, `"p"`)
	require.Zero(t, value)
	return nil
}

func TestPropertyConversions(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ value, asBool, asInt, asFloat, asText any }{
		{true, true, nil, nil, "true"},
		{int64(-7), nil, int64(-7), nil, "-7"},
		{1, nil, int64(1), nil, "1"},
		{2.0, nil, nil, 2.0, "2.0"},
		{1e21, nil, nil, 1e21, "1e+21"},
		{math.Inf(-1), nil, nil, math.Inf(-1), "-Infinity"},
		{"TRUE", true, nil, nil, "TRUE"},
		{"1", false, int64(1), 1.0, "1"},
		{"1.5", false, nil, 1.5, "1.5"},
		{"9223372036854775808", false, nil, 0x1p63, "9223372036854775808"},
		{"", false, nil, nil, ""},
		{nil, nil, nil, nil, nil},
		{[]byte("1"), nil, nil, nil, nil},
	} {
		p := message.Properties{"p": c.value}
		require.Equal(t,
			[]any{c.asBool, c.asInt, c.asFloat, c.asText},
			[]any{outcome(t, p.Bool), outcome(t, p.Int), outcome(t, p.Float), outcome(t, p.Text)}, "%#v", c.value)
	}

	var none message.Properties
	require.Equal(t, []any{nil, nil, nil, nil},
		[]any{outcome(t, none.Bool), outcome(t, none.Int), outcome(t, none.Float), outcome(t, none.Text)})
}
