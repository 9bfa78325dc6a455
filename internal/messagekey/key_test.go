package messagekey

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/message"
)

func TestAKeyIsAWholeWordOfABody(t *testing.T) {
	for _, c := range []struct {
		key, body string
		found     bool
	}{
		{"o-4", `{"id":"o-4"}`, true},
		{"o-4", "o-42, o-43 and o-4.", true},
		{"o-4", `"first line\no-4"`, true},
		{"o-4", "o-42 pro-4 o-4_b o-4ä O-4", false},
		{"42", `{"total":42}`, true},
		{"42", "o-42 142", false},
		{"#7", "order#7", true},
		{"Ada Lovelace", "to Ada Lovelace, London", true},
		{`"A&B"`, `{"name":"\"A\u0026B\""}`, true},
		{`"A&B"`, `{"name":"\"A&B\""}`, true},
		{"o-4", "\x0a\x03o-4\x10\xff", true},
		{"", "any", false},
	} {
		where := New(c.key).Where(&message.Message{Body: []byte(c.body)})
		require.Equal(t, c.found, where == "body", "%q in %q", c.key, c.body)
	}
}

func TestAKeySaysWhereItIs(t *testing.T) {
	m := &message.Message{
		Header:     message.Header{ID: "01A", ConversationID: "01B", CausationID: "01C", CorrelationID: "c-1", Group: "tenant:7", Timer: "unpaid/o-4"},
		Properties: message.Properties{"total": int64(42), message.DeadID: "01D", message.DeadError: "no customer k-9 here"},
	}
	for key, want := range map[string]string{
		"01a": "ID", "01b": "conversation’s ID", "01c": "cause’s ID", "01d": "dead copy’s ID", "c-1": "correlation ID",
		"7": "group", "o-4": "timer’s name", "42": "property total", "k-9": "property deadError", "total": "",
	} {
		require.Equal(t, want, New(key).Where(m), key)
	}
}
