package console

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"mime"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/message"
)

const (
	mostTextBytes   = 8 << 10
	mostBinaryBytes = 256
	mostIndented    = 100 // objects and arrays, since indentation grows with the square of their depth
)

// A messageView is a message as a listing shows it. Times are in Unix milliseconds.
type messageView struct {
	Mailbox       mailbox      `json:"mailbox"`
	Key           string       `json:"key"`
	Cursor        admin.Cursor `json:"cursor"` // from which a search finds it at once
	ID            string       `json:"id"`
	Conversation  string       `json:"conversation,omitempty"`
	State         admin.State  `json:"state"`
	Attempts      int          `json:"attempts"`
	Type          string       `json:"type,omitempty"`
	CorrelationID string       `json:"correlationID,omitempty"`
	ReplyTo       string       `json:"replyTo,omitempty"`
	Group         string       `json:"group,omitempty"`
	Priority      int          `json:"priority"`
	Sent          int64        `json:"sent,omitempty"`
	Due           int64        `json:"due,omitempty"`
	Expires       int64        `json:"expires,omitempty"`
	Properties    []property   `json:"properties"`
	Body          bodyView     `json:"body"`
	DeadSelector  string       `json:"deadSelector,omitempty"` // matches this dead copy alone
}

// A property's value is text, because JavaScript would round an int64.
type property struct {
	Name  string `json:"name"`
	Type  string `json:"type"`
	Value string `json:"value"`
}

type bodyView struct {
	ContentType string `json:"contentType"`
	Size        int    `json:"size"`
	Text        string `json:"text"` // a hex dump if binary
	Binary      bool   `json:"binary"`
	Cut         bool   `json:"cut"`
	FileName    string `json:"fileName"`
}

func viewMessage(m mailbox, s *admin.Stored) messageView {
	v := messageView{
		Mailbox: m, Key: keyOf(s), Cursor: s.Cursor(), ID: s.ID, Conversation: cmp.Or(s.ConversationID, s.ID),
		State: s.State, Attempts: s.Attempts,
		Type: s.Type, CorrelationID: s.CorrelationID, ReplyTo: s.ReplyTo.String(), Group: s.Group, Priority: s.Priority,
		Sent: millis(s.Timestamp), Due: millis(s.Due), Expires: millis(s.Expiration),
		Properties: []property{}, Body: viewBody(s),
	}
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		value := s.Properties[name]
		text := fmt.Sprint(value)
		if len(text) > mostTextBytes {
			text = string(cutText([]byte(text))) + "…"
		}
		v.Properties = append(v.Properties, property{Name: name, Type: fmt.Sprintf("%T", value), Value: text})
	}
	if id := textOf(s, message.DeadID); id != "" && !m.topic {
		v.DeadSelector = message.DeadID + " = " + quote(id)
	}
	return v
}

func viewBody(s *admin.Stored) bodyView {
	v := bodyView{ContentType: s.ContentType, Size: len(s.Body), FileName: fileName(s)}
	shown := cutText(s.Body)
	v.Binary = isBinary(shown)
	if v.Binary {
		shown = s.Body[:min(len(s.Body), mostBinaryBytes)]
		v.Text = hex.Dump(shown)
	} else {
		v.Text = indent(shown)
	}
	v.Cut = len(shown) < len(s.Body)
	return v
}

// cutText returns the start of a text, without splitting a character.
func cutText(text []byte) []byte {
	if len(text) <= mostTextBytes {
		return text
	}
	end := mostTextBytes
	for end > mostTextBytes-utf8.UTFMax && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end]
}

func isBinary(data []byte) bool { return !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 }

// indent lays out JSON, and leaves its numbers and any other text as they are.
func indent(text []byte) string {
	var indented bytes.Buffer
	if bytes.Count(text, []byte("{"))+bytes.Count(text, []byte("[")) > mostIndented ||
		json.Indent(&indented, text, "", "  ") != nil || indented.Len() > 4*mostTextBytes {
		return string(text)
	}
	return indented.String()
}

// keyOf tells a message from the others in its mailbox. Dead copies may share an
// ID, and an unreadable entry has none.
func keyOf(s *admin.Stored) string {
	if s.ID == "" {
		sum := sha256.Sum256(s.Body)
		return hex.EncodeToString(sum[:])
	}
	return s.ID + textOf(s, message.DeadID)
}

// fileName names the download of a body. The ID is a ULID, so the name holds no text that a sender chose.
func fileName(s *admin.Stored) string {
	extension := ".bin"
	media, _, _ := mime.ParseMediaType(s.ContentType) // a malformed type gets .bin
	if strings.Contains(media, "json") {
		extension = ".json"
	} else if strings.HasPrefix(media, "text/") {
		extension = ".txt"
	}
	return strings.TrimSuffix("message-"+s.ID, "-") + extension
}

func textOf(s *admin.Stored, name string) string {
	text, _ := s.Properties[name].(string)
	return text
}

func millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}
