package message_test

import (
	"bytes"
	"encoding/json"
	"math"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/message"
)

type vector struct {
	Selector string
	Headers  struct {
		JMSMessageID, JMSType, JMSCorrelationID, JMSDeliveryMode string
		JMSPriority                                              *int
		JMSTimestamp                                             *int64
	}
	Properties map[string]struct {
		Bool    *bool
		Int64   *int64
		Float64 *float64
		String  *string
	}
	Want, Basis string
}

func readVectors(t testing.TB) []vector {
	t.Helper()
	data, err := os.ReadFile("testdata/selectors.jsonl")
	require.NoError(t, err)
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	var vectors []vector
	for decoder.More() {
		var v vector
		require.NoError(t, decoder.Decode(&v))
		vectors = append(vectors, v)
	}
	return vectors
}

func (v vector) message() *message.Message {
	h := v.Headers
	m := &message.Message{
		Header:     message.Header{ID: h.JMSMessageID, Type: h.JMSType, CorrelationID: h.JMSCorrelationID, Priority: 4},
		Properties: message.Properties{},
	}
	if h.JMSPriority != nil {
		m.Priority = *h.JMSPriority
	}
	if h.JMSTimestamp != nil {
		m.Timestamp = time.UnixMilli(*h.JMSTimestamp)
	}
	for name, value := range v.Properties {
		switch {
		case value.Bool != nil:
			m.Properties[name] = *value.Bool
		case value.Int64 != nil:
			m.Properties[name] = *value.Int64
		case value.Float64 != nil:
			m.Properties[name] = *value.Float64
		default:
			m.Properties[name] = *value.String
		}
	}
	return m
}

func mustParse(t testing.TB, expression string) *message.Selector {
	t.Helper()
	s, err := message.ParseSelector(expression)
	require.NoError(t, err)
	return s
}

func TestSelectorVectors(t *testing.T) {
	t.Parallel()
	vectors := readVectors(t)
	require.Len(t, vectors, 586)
	for i, v := range vectors {
		got := "no-match"
		s, err := message.ParseSelector(v.Selector)
		switch {
		case err != nil:
			got = "invalid"
			require.Regexp(t, `at position \d+`, err.Error())
		case s.Matches(v.message()):
			got = "match"
		}
		if got != v.Want {
			t.Errorf("line %d: %q: got %s (%v), want %s", i+1, v.Selector, got, err, v.Want)
		}
	}
}

// A selector's truth shows in which of it and its negation matches.
func TestSelectorTruth(t *testing.T) {
	t.Parallel()
	m := &message.Message{
		Header: message.Header{Group: "g-1", DeliveryCount: 2},
		Properties: message.Properties{
			"n": 5, "zero": int64(0), "max": int64(math.MaxInt64), "min": int64(math.MinInt64),
			"nan": math.NaN(), "tenth": float32(0.1), "s": event("abc"), "t": "abd", "list": []string{"a"},
		},
	}
	for want, expressions := range map[string][]string{
		"true": {
			"JMSXGroupID = 'g-1'", "JMSPriority = 0", "JMSTimestamp IS NULL", "JMSMessageID IS NULL",
			"JMSXDeliveryCount IS NULL", "n = 5 AND s = 'abc'", "list IS NULL",
			"max + 1 = min", "min / -1 = min", "-min = min", "min = -0x8000000000000000",
			"n / 0.0 > max", "nan <> nan", "tenth = 0.1f", "n = 5d", "n BETWEEN 1AND 9", "(n > 1) = TRUE",
			"n NOT IN ('5')", "n NOT LIKE '%'", "n NOT BETWEEN u AND 4",
		},
		"false":   {"nan = nan", "nan < 1", "nan NOT BETWEEN 1 AND 2", "tenth = 0.1", "s < t", "s NOT BETWEEN 1 AND 2", "n BETWEEN u AND 4"},
		"unknown": {"n / zero = 1", "1 / 0 = 1", "s + 1 = 1", "+s = 'abc'", "n", "s AND TRUE", "n BETWEEN u AND 9"},
	} {
		for _, e := range expressions {
			require.Equal(t, want == "true", mustParse(t, e).Matches(m), e)
			require.Equal(t, want == "false", mustParse(t, "NOT ("+e+")").Matches(m), "NOT (%s)", e)
		}
	}
}

func TestSelectorErrorsGivePositionAndHint(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ expression, position, hint string }{
		{"n == 5", "3", "write = to compare"},
		{"n != 5", "3", "write <>"},
		{"a && b", "3", "write AND"},
		{"a || b", "3", "write OR"},
		{"!a", "1", "write NOT"},
		{"n => 5", "3", "write >="},
		{`größe = "XL"`, "9", "not double quotes"},
		{"s = ‘a’", "5", "not curly quotes"},
		{"n\u00a0= 5", "2", "U+00A0"},
		{"s = 'O''Neil", "5", "no closing quote"},
		{"s = '\xff'", "5", "UTF-8"},
		{"s = NULL", "5", "IS NULL"},
		{"s NOT NULL", "7", "IS NOT NULL"},
		{"1 < n < 5", "7", "BETWEEN"},
		{"n IN (1)", "7", "only strings"},
		{"s > 'a'", "5", "expected a number"},
		{"a AND n + 1", "7", "expected a condition"},
		{"UPPER(s) = 'A'", "1", "functions"},
		{"n = 08", "5", "octal"},
		{"n = 9223372036854775808", "5", "64 signed bits"},
		{"n = -9223372036854775809", "6", "64 signed bits"},
		{"n = 99999999999999999999", "5", "64 signed bits"},
		{"f = 1e999", "5", "64-bit float"},
		{"s LIKE 'a!b' ESCAPE '!'", "8", "must come before"},
		{"s LIKE 'a!' ESCAPE '!'", "8", "must come before"},
		{"s LIKE 'a' ESCAPE '!!'", "19", "one character"},
		{"(n = 5", "7", "(the end)"},
		{"n = 5)", "6", "closes nothing"},
		{"in = 1", "1", "keyword IN"},
		{"n = \x1b[31m", "5", `"\x1b[31m"`},
	} {
		s, err := message.ParseSelector(c.expression)
		require.Nil(t, s, c.expression)
		require.Regexp(t, "at position "+c.position+"[, ]", err.Error(), c.expression)
		require.ErrorContains(t, err, c.hint, c.expression)
	}
}

func TestSelectorLimits(t *testing.T) {
	t.Parallel()
	m := mustNew(t, nil, message.WithProperty("n", 1))
	for _, nest := range []func(int) string{
		func(depth int) string { return strings.Repeat("(", depth) + "n = 1" + strings.Repeat(")", depth) },
		func(depth int) string { return strings.Repeat("NOT ", depth) + "n = 1" },
		func(depth int) string { return strings.Repeat("-", depth) + "n = 1" },
	} {
		require.True(t, mustParse(t, nest(64)).Matches(m))
		for _, depth := range []int{65, 2000} {
			_, err := message.ParseSelector(nest(depth))
			require.ErrorContains(t, err, "more than 64 deep")
		}
	}

	flat := strings.Repeat("(n=0) OR ", 909) + "n = 1      "
	require.Len(t, flat, 8192)
	require.True(t, mustParse(t, flat).Matches(m), "a long list is not a deep one")
	_, err := message.ParseSelector(flat + " ")
	require.EqualError(t, err, "the selector has 8193 bytes: shorten it to 8192")
}

func TestAbsentSelectorMatchesEverything(t *testing.T) {
	t.Parallel()
	for _, s := range []*message.Selector{nil, {}, mustParse(t, "")} {
		require.True(t, s.Matches(mustNew(t, nil)))
		require.Empty(t, s.String())
	}
	require.Equal(t, " n  = 5", mustParse(t, " n  = 5").String())
}

func TestLikeAgreesWithRegexp(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(parts ...string) string {
		var b strings.Builder
		for range random.IntN(7) {
			b.WriteString(parts[random.IntN(len(parts))])
		}
		return b.String()
	}
	toRegexp := strings.NewReplacer("!%", "%", "%", ".*", "_", ".")
	matches := 0
	for range 1000 {
		pattern := draw("a", "ä", "%", "%", "_", "!%")
		s := mustParse(t, "s LIKE '"+pattern+"' ESCAPE '!'")
		oracle := regexp.MustCompile("^" + toRegexp.Replace(pattern) + "$")
		for range 20 {
			text := draw("a", "a", "ä", "%", "😀")
			want := oracle.MatchString(text)
			require.Equal(t, want, s.Matches(&message.Message{Properties: message.Properties{"s": text}}), "%q LIKE %q", text, pattern)
			if want {
				matches++
			}
		}
	}
	require.Greater(t, matches, 1000)
}

// A matcher that backtracks would never finish this.
func TestLikeWithManyWildcards(t *testing.T) {
	t.Parallel()
	s := mustParse(t, "s LIKE '"+strings.Repeat("%a_", 2000)+"%b'")
	text := strings.Repeat("a", 60_000)
	require.False(t, s.Matches(mustNew(t, nil, message.WithProperty("s", text))))
	require.True(t, s.Matches(mustNew(t, nil, message.WithProperty("s", text+"b"))))
}

const typicalSelector = "event IN ('PLACED', 'PAID') AND sku LIKE 'BK_%1' AND total * 1.19 BETWEEN 10 AND 500 AND JMSPriority > 3"

func typicalMessage(t testing.TB) *message.Message {
	t.Helper()
	return mustNew(t, nil, message.WithProperty("event", "PAID"), message.WithProperty("sku", "BK-1001"), message.WithProperty("total", 300))
}

func TestMatchesDoesNotAllocate(t *testing.T) {
	s, m := mustParse(t, typicalSelector), typicalMessage(t)
	require.True(t, s.Matches(m))
	require.Zero(t, testing.AllocsPerRun(100, func() { s.Matches(m) }))
}

func BenchmarkMatches(b *testing.B) {
	s, m := mustParse(b, typicalSelector), typicalMessage(b)
	b.ReportAllocs()
	for b.Loop() {
		s.Matches(m)
	}
}

func FuzzParseSelector(f *testing.F) {
	for i, v := range readVectors(f) {
		if i%10 == 0 {
			f.Add(v.Selector, "abc", int64(i))
		}
	}
	f.Fuzz(func(t *testing.T, expression, text string, n int64) {
		s, err := message.ParseSelector(expression)
		if err != nil {
			require.Regexp(t, `^invalid selector at position \d+|^the selector has \d+ bytes`, err.Error())
			require.NotRegexp(t, `[\x00-\x1f]`, err.Error())
			return
		}
		m := &message.Message{Properties: message.Properties{"s": text, "n": n, "f": float64(n) / 2, "b": n > 0}}
		matches := s.Matches(m)
		// The negation does not parse if the selector is blank or at a limit.
		if negation, err := message.ParseSelector("NOT (" + expression + ")"); err == nil {
			require.False(t, matches && negation.Matches(m), "both the selector and its negation match")
		}
	})
}
