package cli

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

func texts(l *lines) []string {
	return slices.Collect(parseLines(l, func(data []byte) (string, error) { return string(data), nil }))
}

func TestLinesEndAlikeHoweverTheInputIsCut(t *testing.T) {
	const input = "1\r\n22\r333\n\r\n\"four\"\r\r\n55555"
	for _, r := range []io.Reader{strings.NewReader(input), iotest.OneByteReader(strings.NewReader(input))} {
		l := newLines(r, 100)
		require.Equal(t, []string{"1", "22", "333", `"four"`, "55555"}, texts(l))
		require.NoError(t, l.fault)
		require.Equal(t, 7, l.lineOf(4))
	}
}

// What has been searched is overwritten with line ends, which a second search would find.
func TestEachByteOfALongLineIsSearchedOnce(t *testing.T) {
	var l lines
	var data []byte
	for range 100 {
		data = append(data, "more"...)
		advance, token, err := l.split(data, false)
		require.NoError(t, err)
		require.Zero(t, advance)
		require.Nil(t, token)
		data = bytes.Repeat([]byte("\n"), len(data))
	}
	advance, _, err := l.split(append(data, "end\nnext"...), false)
	require.NoError(t, err)
	require.Equal(t, len(data)+len("end\n"), advance)
}

func TestLinePastTheLimitIsRefusedBeforeItsEnd(t *testing.T) {
	input := strings.NewReader("1\n" + strings.Repeat("2", 4<<20))
	l := newLines(input, 1000)
	require.Equal(t, []string{"1"}, texts(l))
	require.ErrorContains(t, l.outcome("sent", 1, nil), "line 2: it is longer than")
	require.Less(t, input.Size()-int64(input.Len()), l.most+64<<10)
}
