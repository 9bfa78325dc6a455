package store

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Aside is the lane of entries that are delayed, backing off or behind the head
// of their group.
const Aside = "a"

// An Entry is one stored copy of a message.
type Entry struct {
	Lane string
	ID   string
	Data string // the message, as package wire encodes it
	Marks
}

// Place is where the entry is in its mailbox.
func (e *Entry) Place() string { return e.Lane + "/" + e.ID }

// Marks are stored beside a message, because scripts never parse the message itself.
// They hold the headers that scripts need, and the history of its deliveries.
type Marks struct {
	Priority   int
	Deliveries int // before this one
	Attempts   int // that failed
	Losses     int // of a lease
	Expires    int64
	Returned   bool
	InDoubt    bool   // a holder may have committed its SQL without acknowledging
	Crashed    bool   // the last attempt ended with its process
	Parked     bool   // it heads a group, and waits aside for that group's rate or for a resume
	Group      string // from GroupMark or TickMark
}

// GroupMark returns the name that a group's key has in Redis.
func GroupMark(key string) string {
	if key == "" {
		return ""
	}
	return "#" + Digest(key)
}

// TickMark returns the group of a schedule's ticks, if they have none of their own. No rule
// for groups applies to it.
func TickMark(timer string) string { return "@" + Digest(timer) }

// Digest returns a short hash of a user's text that is safe in keys and marks.
func Digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.RawURLEncoding.EncodeToString(sum[:15])
}

func (m Marks) isPlain() bool { return m == Marks{Priority: m.Priority} }

func (m Marks) encode() string {
	if m.isPlain() {
		return ""
	}
	b := make([]byte, 0, 80)
	for _, n := range []int64{int64(m.Priority), int64(m.Deliveries), int64(m.Attempts), int64(m.Losses), m.Expires} {
		b = append(strconv.AppendInt(b, n, 10), ' ')
	}
	bare := len(b)
	for i, on := range []bool{m.Returned, m.InDoubt, m.Crashed, m.Parked} {
		if on {
			b = append(b, "rdch"[i])
		}
	}
	if len(b) == bare {
		b = append(b, '-')
	}
	return string(append(append(b, ' '), m.Group...))
}

func newEntry(lane, id, data, marks string) Entry {
	e := Entry{Lane: lane, ID: id, Data: data, Marks: Marks{Priority: 4}}
	if last, _ := utf8.DecodeLastRuneInString(lane); last >= '0' && last <= '9' {
		e.Priority = int(last - '0')
	}
	if marks == "" {
		return e
	}
	f := make([]string, 0, 7)
	for field := range strings.SplitSeq(marks, " ") {
		f = append(f, field)
	}
	if len(f) == 7 && len(f[0]) == 1 {
		e.Marks = Marks{
			Priority: int(number(f[0])), Deliveries: int(number(f[1])), Attempts: int(number(f[2])),
			Losses: int(number(f[3])), Expires: number(f[4]), Group: f[6],
			Returned: strings.Contains(f[5], "r"), InDoubt: strings.Contains(f[5], "d"), Crashed: strings.Contains(f[5], "c"),
			Parked: strings.Contains(f[5], "h"),
		}
	}
	return e
}

// compareIDs orders stream IDs, which do not sort as plain strings.
func compareIDs(a, b string) int {
	aTime, aSeq, _ := strings.Cut(a, "-")
	bTime, bSeq, _ := strings.Cut(b, "-")
	if aTime != bTime {
		return cmp.Or(len(aTime)-len(bTime), strings.Compare(aTime, bTime))
	}
	return cmp.Or(len(aSeq)-len(bSeq), strings.Compare(aSeq, bSeq))
}
