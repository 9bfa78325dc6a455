package admin

import (
	"maps"
	"strconv"
	"strings"

	"github.com/eilbote/eilbote/internal/errorpattern"
	"github.com/eilbote/eilbote/message"
)

// The names by which the selector of a search sees the Cause of a dead message. They are not stored.
const (
	PatternProperty = "deadPattern"
	valueProperty   = "deadValue"
)

// ValueProperty names the value at an index of a Cause: deadValue1 for the first.
func ValueProperty(index int) string { return valueProperty + strconv.Itoa(index+1) }

// IsDead reports whether the message is a dead copy.
func (s *Stored) IsDead() bool { return s.envelope.IsDead() }

// Cause splits the error of a dead message into its pattern and the values in it.
func (s *Stored) Cause() (pattern string, values []string) {
	text, _ := s.Properties[message.DeadError].(string)
	return errorpattern.Split(text)
}

// matcher applies a selector, and works out causes only if the selector may ask for them.
func matcher(selector *message.Selector) func(*Stored) bool {
	asksForCause := strings.Contains(selector.String(), PatternProperty) || strings.Contains(selector.String(), valueProperty)
	probe := message.Properties{}
	return func(s *Stored) bool {
		if !asksForCause || !s.IsDead() {
			return selector.Matches(s.Message)
		}
		clear(probe)
		maps.Copy(probe, s.Properties)
		pattern, values := s.Cause()
		probe[PatternProperty] = pattern
		for i, value := range values {
			probe[ValueProperty(i)] = value
		}
		m := *s.Message
		m.Properties = probe
		return selector.Matches(&m)
	}
}
