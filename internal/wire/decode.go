package wire

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/eilbote/eilbote/internal/address"
	"github.com/eilbote/eilbote/internal/intent"
	"github.com/eilbote/eilbote/message"
)

const fixedLength = 2 + len(ulid.ULID{})

var errDamaged = fmt.Errorf("%w: the stored header is damaged, or Eilbote did not write it", message.ErrMalformed)

// Decode fills an empty envelope from its stored form, with which it shares no memory. A
// failure wraps message.ErrMalformed.
func (e *Envelope) Decode(data string) error {
	body, err := e.decodeHeader(data)
	if err == nil && body != "" {
		e.Body = []byte(body)
	}
	return err
}

// DecodeHeader is Decode without the body.
func (e *Envelope) DecodeHeader(data string) error {
	_, err := e.decodeHeader(data)
	return err
}

// IsID reports whether text has the form of a message's ID.
func IsID(text string) bool {
	_, err := ulid.ParseStrict(text)
	return err == nil
}

// IDOf returns the ID of a stored message, or "" if data is not one.
func IDOf(data string) string { return KeyOf(data[:min(len(data), fixedLength)]) }

// BinaryID returns the bytes of a stored message's ID, which sort as the ID does.
func BinaryID(data string) string { return data[min(len(data), 2):min(len(data), fixedLength)] }

// IsDeadCopy reports whether a stored message is a dead copy.
func IsDeadCopy(data string) bool { return len(data) > fixedLength && data[fixedLength] == tagDeadID }

// KeyOf returns the Key of a stored message, or "" if head is not the start of one.
// The first 64 bytes suffice.
func KeyOf(head string) string {
	var id ulid.ULID
	if len(head) < fixedLength || head[0] != version {
		return ""
	}
	copy(id[:], head[2:])
	if rest := head[fixedLength:]; len(rest) >= 2+len(id) && rest[0] == tagDeadID {
		copy(id[:], rest[2:])
	}
	return id.String()
}

func (e *Envelope) decodeHeader(data string) (body string, err error) {
	if len(data) > 0 && data[0] > version && data[0] < ' ' {
		return "", fmt.Errorf("%w: the header has format %d and this release reads format %d: upgrade, then replay the message",
			message.ErrMalformed, data[0], version)
	}
	if len(data) < fixedLength || data[0] != version || data[1] > 9 {
		return "", errDamaged
	}
	e.Priority = int(data[1])
	copy(e.ULID[:], data[2:])
	// The header's texts share one allocation, so that keeping one of them does not keep the body.
	length := fieldsLength(data[fixedLength:])
	var texts strings.Builder
	texts.Grow(length + 2*ulid.EncodedSize)
	texts.WriteString(data[fixedLength : fixedLength+length])
	fields, tail := texts.String(), data[fixedLength+length:]
	e.ID = idText(&texts, e.ULID)
	e.Timestamp = time.UnixMilli(int64(e.ULID.Time()))
	e.DeliveryTime = e.Timestamp

	for rest := fields; rest != ""; {
		value, after, _ := cutCounted(rest[1:]) // fieldsLength has checked it
		switch err := e.decodeField(rest[0], value, &texts); {
		case err == nil:
		case errors.Is(err, errUnknownField):
			e.unknown = append(e.unknown, rest[:len(rest)-len(after)]...)
		default:
			return "", err
		}
		rest = after
	}
	if tail == "" || tail[0] != tagEnd {
		return "", errDamaged
	}
	e.ConversationID = cmp.Or(e.ConversationID, e.CausationID, e.ID)
	return tail[1:], nil
}

// fieldsLength returns how many bytes the whole fields at the start of data have.
func fieldsLength(data string) int {
	rest := data
	for rest != "" && rest[0] != tagEnd {
		_, after, ok := cutCounted(rest[1:])
		if !ok {
			break
		}
		rest = after
	}
	return len(data) - len(rest)
}

// idText returns an ID as text, which it adds to texts.
func idText(texts *strings.Builder, id ulid.ULID) string {
	var text [ulid.EncodedSize]byte
	_ = id.MarshalTextTo(text[:]) // the size is right
	texts.Write(text[:])
	return texts.String()[texts.Len()-len(text):]
}

var errUnknownField = errors.New("unknown field")

func (e *Envelope) decodeField(tag byte, value string, texts *strings.Builder) error {
	ok := true
	switch tag {
	case tagDeadID:
		ok = copy(e.DeadID[:], value) == len(value) && len(value) == len(e.DeadID)
	case tagDestination:
		e.Destination, ok = decodeDestination(value)
	case tagType:
		e.Type = value
	case tagCorrelationID:
		e.CorrelationID = value
	case tagReplyTo:
		e.ReplyTo, ok = decodeDestination(value)
	case tagGroup:
		e.Group = value
	case tagDeliveryTime:
		e.DeliveryTime, ok = decodeTime(value)
	case tagExpiration:
		e.Expiration, ok = decodeTime(value)
	case tagContentType:
		e.ContentType = value
	case tagKnownContentType:
		ok = len(value) == 1 && int(value[0]) < len(knownContentTypes)
		if ok {
			e.ContentType = knownContentTypes[value[0]]
		}
	case tagProperty:
		ok = e.decodeProperty(value)
	case tagTrace:
		e.Trace = value
	case tagDedupeKey:
		intent.Of(&e.Message).DedupeKey = value
	case tagDedupeWindow:
		var ms int64
		ms, ok = decodeNumber(value)
		ok = ok && ms >= 0 && ms <= math.MaxInt64/int64(time.Millisecond)
		intent.Of(&e.Message).DedupeWindow = time.Duration(ms) * time.Millisecond
	case tagOrigin:
		e.Origin = value
	case tagReplayed:
		e.Replayed = true
	case tagTimer:
		e.Timer = value
	case tagPending:
		intent.Of(&e.Message).Timer, ok = decodePending(e.Timer, value)
	case tagConversation:
		e.ConversationID, ok = decodeID(value, texts)
	case tagCausation:
		e.CausationID, ok = decodeID(value, texts)
	case tagBaggage:
		e.Baggage = value
	default:
		return errUnknownField
	}
	if !ok {
		return errDamaged
	}
	return nil
}

func (e *Envelope) decodeProperty(field string) bool {
	name, rest, ok := cutCounted(field)
	if !ok || rest == "" {
		return false
	}
	if e.Properties == nil {
		e.Properties = message.Properties{}
	}
	switch kind, value := rest[0], rest[1:]; {
	case kind == typeFalse || kind == typeTrue:
		e.Properties[name] = kind == typeTrue
	case kind == typeInt:
		e.Properties[name], ok = decodeNumber(value)
	case kind == typeFloat && len(value) == 8:
		e.Properties[name] = math.Float64frombits(binary.BigEndian.Uint64([]byte(value)))
	case kind == typeString:
		e.Properties[name] = value
	default:
		return false
	}
	return ok
}

// cutCounted splits off a value that its length precedes.
func cutCounted(data string) (value, rest string, ok bool) {
	length, n := binary.Uvarint([]byte(data[:min(len(data), binary.MaxVarintLen64)]))
	if n <= 0 || length > uint64(len(data)-n) {
		return "", "", false
	}
	return data[n : n+int(length)], data[n+int(length):], true
}

func decodeID(value string, texts *strings.Builder) (string, bool) {
	var id ulid.ULID
	copy(id[:], value)
	return idText(texts, id), len(value) == len(id)
}

func decodeNumber(value string) (int64, bool) {
	number, n := binary.Varint([]byte(value[:min(len(value), binary.MaxVarintLen64)]))
	return number, n > 0 && n == len(value)
}

func decodeTime(value string) (time.Time, bool) {
	ms, ok := decodeNumber(value)
	return time.UnixMilli(ms), ok && ms > 0 && uint64(ms) <= ulid.MaxTime()
}

func decodeDestination(value string) (message.Destination, bool) {
	if len(value) < 2 || (value[0] != 'q' && value[0] != 't') {
		return message.Destination{}, false
	}
	name, broker, _ := strings.Cut(value[1:], "@")
	return message.Destination(address.Physical(broker, name, value[0] == 't')), name != ""
}
