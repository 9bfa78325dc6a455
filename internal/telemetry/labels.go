package telemetry

import (
	"slices"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/eilbote/eilbote/internal/address"
)

// The brackets keep these labels apart from every valid name.
const (
	temporaryLabel = "(temporary)"
	overflowLabel  = "(other)"
)

// maxMailboxes bounds the pairs of destination and subscription that get
// labels of their own.
const maxMailboxes = 250

// A series is a route's labels, prepared once so that recording allocates nothing.
type series struct {
	spanName   string
	attributes []attribute.KeyValue
	add        []metric.AddOption
	record     []metric.RecordOption
	observe    []metric.ObserveOption
}

func newSeries(attributes []attribute.KeyValue) *series {
	set := metric.WithAttributeSet(attribute.NewSet(attributes...))
	return &series{
		attributes: attributes,
		add:        []metric.AddOption{set},
		record:     []metric.RecordOption{set},
		observe:    []metric.ObserveOption{set},
	}
}

func (s *series) with(extra attribute.KeyValue) *series {
	return newSeries(append(slices.Clip(s.attributes), extra))
}

type mailboxName struct{ destination, subscription string }

// labels maps routes to a bounded number of series. The zero value is ready.
type labels struct {
	mu        sync.RWMutex
	known     map[route]*series
	mailboxes map[mailboxName]bool
}

func (l *labels) series(r route) *series {
	if address.IsTemporary(r.destination) {
		r.destination, r.subscription = temporaryLabel, ""
	} else if address.IsTemporary(r.subscription) {
		r.subscription = temporaryLabel
	}
	l.mu.RLock()
	s := l.known[r]
	l.mu.RUnlock()
	if s != nil {
		return s
	}
	return l.admit(r)
}

func (l *labels) admit(r route) *series {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.known == nil {
		l.known, l.mailboxes = map[route]*series{}, map[mailboxName]bool{}
	}
	switch name := (mailboxName{r.destination, r.subscription}); {
	case l.mailboxes[name], r.destination == temporaryLabel:
	case len(l.mailboxes) < maxMailboxes && address.CheckDestination(r.destination) == nil:
		l.mailboxes[name] = true
	default:
		r.destination, r.subscription = overflowLabel, ""
	}
	s := l.known[r]
	if s == nil {
		s = newSeries(r.appendAttributes(nil))
		s.spanName = operations[r.operation].name
		if r.destination != temporaryLabel && r.destination != overflowLabel {
			s.spanName += " " + r.destination
		}
		l.known[r] = s
	}
	return s
}
