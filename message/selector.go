package message

import "github.com/eilbote/eilbote/internal/selector"

// A Selector is a compiled JMS message selector: a condition in a subset of SQL
// over a message's properties and some of its header, such as
//
//	event IN ('ORDER_PLACED', 'ORDER_PAID') AND (total > 100 OR JMSPriority > 4)
//
// It sees the header as JMSMessageID, JMSType, JMSCorrelationID, JMSXGroupID,
// JMSXTimer, JMSXConversationID, JMSXCausationID, JMSPriority, JMSTimestamp (in Unix
// milliseconds) and JMSDeliveryMode (always 'PERSISTENT'). A missing property is NULL,
// and so is an empty header field.
//
// A Selector is safe for concurrent use. A nil or zero one matches everything.
type Selector struct {
	filter
	text string
}

type filter = selector.Filter[*Message]

// ParseSelector compiles a selector. A blank one matches everything. The error
// for a malformed one gives the position, in characters from 1. An expression
// may have 8 KiB, and nest parentheses, NOTs and signs 64 deep.
func ParseSelector(expression string) (*Selector, error) {
	compiled, err := selector.Parse(expression)
	if err != nil {
		return nil, err
	}
	return &Selector{text: expression, filter: selector.NewFilter[*Message](compiled, view{})}, nil
}

// Matches reports whether the selector is TRUE for m. FALSE does not match, nor
// does unknown, which is what a comparison with NULL yields. It does not allocate.
func (s *Selector) Matches(m *Message) bool {
	return s == nil || s.filter.Matches(m)
}

// String returns the expression as it was written, and "" for a nil Selector.
func (s *Selector) String() string {
	if s == nil {
		return ""
	}
	return s.text
}

// selectable is a Message as a selector sees it.
type selectable Message

type view struct{}

// Of implements selector.View.
func (view) Of(m *Message) selector.Source { return (*selectable)(m) }

// Lookup implements selector.Source.
func (m *selectable) Lookup(identifier string) selector.Value {
	switch identifier {
	case "JMSMessageID":
		return textOrNull(m.ID)
	case "JMSType":
		return textOrNull(m.Type)
	case "JMSCorrelationID":
		return textOrNull(m.CorrelationID)
	case "JMSXGroupID":
		return textOrNull(m.Group)
	case "JMSXTimer":
		return textOrNull(m.Timer)
	case "JMSXConversationID":
		return textOrNull(m.ConversationID)
	case "JMSXCausationID":
		return textOrNull(m.CausationID)
	case "JMSDeliveryMode":
		return textOrNull("PERSISTENT")
	case "JMSPriority":
		return selector.Value{Kind: selector.Int, Int: int64(m.Priority)}
	case "JMSTimestamp":
		if m.Timestamp.IsZero() {
			return selector.Value{}
		}
		return selector.Value{Kind: selector.Int, Int: m.Timestamp.UnixMilli()}
	default:
		return scalarOf(m.Properties[identifier])
	}
}

func textOrNull(text string) selector.Value {
	if text == "" {
		return selector.Value{}
	}
	return selector.Value{Kind: selector.String, String: text}
}
