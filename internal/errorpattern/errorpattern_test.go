package errorpattern_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/internal/errorpattern"
)

func TestErrorsOfOneKindHaveOnePattern(t *testing.T) {
	for want, texts := range map[string][]string{
		"":                              {"", " \n"},
		"order * not found":             {"order A-17 not found", "order 6f1c2a9e-0b7d-4c1e-9a55-3f2d8c7b1e00 not found", `order "spring sale" not found`},
		"order *: customer not found":   {"order A-17: customer not found", "order Ä-1.5: customer not found"},
		"unknown customer *":            {"unknown customer ann@example.com", "unknown customer o'neil+x@bücher.example", "unknown customer 'O'Neil Ltd'", "unknown customer cus_NffrFeUfNV"},
		"mail to <*> bounced.":          {"mail to <ann@example.com> bounced.", "mail to <b7@example.org> bounced."},
		"get *: status *":               {"get https://pay.example/a?b=c&d=e,f: status 503", `get "http://x/\"y": status 402`},
		"dial tcp *: i/o timeout":       {"dial tcp 10.0.0.7:5432: i/o timeout", "dial tcp db.eu.example: i/o timeout"},
		"open *: no such file":          {"open /tmp/a.pdf: no such file", "open labels/eu/b.pdf: no such file"},
		"total=* is over the limit (*)": {"total=1,200.50 is over the limit (1,000)", "total=-7 is over the limit (5s)"},
		"items * are out, sorry":        {"items [a b] are out, sorry", "items 7, 8, 9 are out, sorry", "items 7 are out, sorry"},
		"panic: nil map":                {"panic: nil map", "panic: nil map\ngoroutine 7", "\npanic: nil map\r\nmore"},
		"can't read the users' list":    {"can't read the users' list"},
		"bytes \uFFFD":                  {"bytes \xff\xfe", "bytes \xfe"},
		"the body is *":                 {`the body is "` + strings.Repeat("long ", 900), "the body is *int"},
	} {
		for _, text := range texts {
			pattern, _ := errorpattern.Split(text)
			require.Equal(t, want, pattern, text)
		}
	}
}

func TestValuesComeInOrder(t *testing.T) {
	_, values := errorpattern.Split(`order A-17 of "Ann Lee": status 503.`)
	require.Equal(t, []string{"A-17", `"Ann Lee"`, "503"}, values)
}

func FuzzSplit(f *testing.F) {
	for _, seed := range []string{"a * b", `"\`, "1,", "[", "x://", "...", strings.Repeat("é", 900), strings.Repeat("1 ", 900), strings.Repeat("'", 900)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		pattern, values := errorpattern.Split(text)
		require.Len(t, values, strings.Count(pattern, errorpattern.Mark))
		for _, result := range append(values, pattern) {
			require.True(t, utf8.ValidString(result))
			require.Less(t, len(result), 510)
			require.NotContains(t, result, "\n")
		}
	})
}
