// Package messagekey finds an ID or a business key in a message.
package messagekey

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/eilbote/eilbote/message"
)

// A Key is what an operator knows of a message: an ID, or a business key such as an order's ID.
type Key struct {
	text, id string
	// spellings are the text, and the ways in which a JSON string may escape it.
	spellings [][]byte
}

// New returns the key for a text. An empty one matches nothing.
func New(text string) Key {
	k := Key{text: text, id: strings.ToUpper(text)}
	if text == "" {
		return k
	}
	k.spellings = [][]byte{[]byte(text)}
	for _, escapeHTML := range []bool{false, true} {
		var quoted bytes.Buffer
		encoder := json.NewEncoder(&quoted)
		encoder.SetEscapeHTML(escapeHTML)
		_ = encoder.Encode(text) // any string can be encoded
		k.spellings = append(k.spellings, quoted.Bytes()[1:quoted.Len()-len("\"\n")])
	}
	k.spellings = slices.CompactFunc(k.spellings, bytes.Equal)
	return k
}

// ID is the key as a message's ID would spell it.
func (k Key) ID() string { return k.id }

// IsFieldOf reports whether the key is one of a message's IDs, or the whole of another field or a property.
func (k Key) IsFieldOf(m *message.Message) bool {
	return k.field(m, func(value string) bool { return value == k.text }) != ""
}

// Where names the part of a message that has the key, as in "property orderId", or returns "" if none
// does. An ID matches in either case. The correlation ID, the group, the timer's name, the properties
// and the body match if the key is a whole word in them: "o-4" is in "order o-4." but not in "o-42".
func (k Key) Where(m *message.Message) string {
	field := k.field(m, func(value string) bool { return k.isWordIn([]byte(value)) })
	if field == "" && k.isWordIn(m.Body) {
		return "body"
	}
	return field
}

func (k Key) field(m *message.Message, has func(value string) bool) string {
	switch {
	case k.text == "":
		return ""
	case k.id == m.ID:
		return "ID"
	case k.id == m.Properties[message.DeadID]:
		return "dead copy’s ID"
	case has(m.CorrelationID):
		return "correlation ID"
	case k.id == m.CausationID:
		return "cause’s ID"
	case k.id == m.ConversationID:
		return "conversation’s ID"
	case has(m.Group):
		return "group"
	case has(m.Timer):
		return "timer’s name"
	}
	for _, name := range slices.Sorted(maps.Keys(m.Properties)) {
		if text, err := m.Properties.Text(name); err == nil && has(text) {
			return "property " + name
		}
	}
	return ""
}

func (k Key) isWordIn(text []byte) bool {
	return slices.ContainsFunc(k.spellings, func(word []byte) bool { return hasWord(text, word) })
}

// hasWord reports whether the word occurs in the text without being part of a longer one.
func hasWord(text, word []byte) bool {
	first, _ := utf8.DecodeRune(word)
	last, _ := utf8.DecodeLastRune(word)
	for from := 0; ; {
		at := bytes.Index(text[from:], word)
		if at < 0 {
			return false
		}
		at += from
		before, _ := utf8.DecodeLastRune(text[:at])
		after, _ := utf8.DecodeRune(text[at+len(word):])
		if (!joins(before, first) || endsInEscape(text[:at])) && !joins(last, after) {
			return true
		}
		from = at + 1
	}
}

// joins reports whether two neighbours belong to one word.
func joins(a, b rune) bool { return isWordPart(a) && isWordPart(b) }

func isWordPart(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || r == '-' || r == '_'
}

// endsInEscape reports whether a text ends in a line break or a tab as JSON writes them.
func endsInEscape(text []byte) bool {
	return bytes.HasSuffix(text, []byte(`\n`)) || bytes.HasSuffix(text, []byte(`\t`))
}
