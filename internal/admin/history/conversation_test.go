package history

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/message"
)

// outline builds the tree of the conversation "a" from words such as "b<a", for b caused by a.
func outline(words string) string {
	var records []Record
	for word := range strings.FieldsSeq(words) {
		id, cause, _ := strings.Cut(word, "<")
		records = append(records, Record{Message: &message.Message{Header: message.Header{ID: id, CausationID: cause}}})
	}
	var nodes []string
	for _, n := range tree("a", records, func(*message.Message) bool { return false }) {
		text := fmt.Sprint(n.ID, n.Depth)
		if n.Missing {
			text += "?"
		}
		if !n.Last {
			text += "+"
		}
		nodes = append(nodes, text)
	}
	return strings.Join(nodes, " ")
}

func TestTreeHasEveryRecordOnce(t *testing.T) {
	for records, want := range map[string]string{
		"a b<a c<a d<b":   "a0 b1+ d2 c1",
		"b<a a":           "a0 b1", // the sender's clock is behind
		"c<b d<b e<a":     "a0? b1?+ c2+ d2 e1",
		"a a b<a b<a c<b": "a0 b1+ c2 b1 a0",
		"a b<c c<b d<d":   "a0 b0 c1 d0",
	} {
		require.Equal(t, want, outline(records), records)
	}
}

func TestTreeOfALongChain(t *testing.T) {
	words := []string{"0<a"}
	for i := range 20_000 {
		words = append(words, strconv.Itoa(i+1)+"<"+strconv.Itoa(i))
	}
	require.True(t, strings.HasSuffix(outline(strings.Join(words, " ")), " 20000"+"20001"))
}
