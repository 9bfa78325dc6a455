package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/eilbote/eilbote/internal/address"
	"github.com/eilbote/eilbote/internal/engine"
	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/engine/dead"
	"github.com/eilbote/eilbote/message"
)

// sagaPatience is how long one process has to answer before the next is asked.
const sagaPatience = 5 * time.Second

// A SagaQuestion goes to a running instance of a saga's app, as JSON. So an operator needs no
// access to its database. Other releases read these types too.
type SagaQuestion struct {
	// One of the four is set.
	List  *SagaFilter `json:"list,omitempty"`
	Tally bool        `json:"tally,omitempty"`
	Show  string      `json:"show,omitempty"` // a key
	End   string      `json:"end,omitempty"`  // likewise; ending an instance again changes no outcome

	Outcome string `json:"outcome,omitempty"` // for End
}

// A SagaFilter chooses a page of instances, by default in the order of their keys.
type SagaFilter struct {
	Outcome   string        `json:"outcome,omitempty"`
	Running   bool          `json:"running,omitempty"`
	Stuck     bool          `json:"stuck,omitempty"`
	OlderThan time.Duration `json:"olderThan,omitempty"` // since their start
	After     string        `json:"after,omitempty"`     // the last key of the page before

	// ByUrgency lists the stuck instances first, then those that run, the oldest first, and then
	// those that have ended, the latest first. Its pages go by Skip, not After.
	ByUrgency bool `json:"byUrgency,omitempty"`
	Skip      int  `json:"skip,omitempty"`
}

// A SagaTally counts the instances of a saga that have not been pruned.
type SagaTally struct {
	Running  int64            `json:"running"`
	Stuck    int64            `json:"stuck"` // running or ended
	Ended    int64            `json:"ended"`
	Outcomes map[string]int64 `json:"outcomes,omitempty"` // the 50 most frequent
}

// A SagaAnswer has a page of instances for List, and one in full for Show and End.
type SagaAnswer struct {
	Instances []SagaInstance `json:"instances,omitempty"`
	More      bool           `json:"more,omitempty"` // another page follows
	Tally     *SagaTally     `json:"tally,omitempty"`
	Detail    *SagaDetail    `json:"detail,omitempty"`

	Error    string `json:"error,omitempty"`
	NotFound bool   `json:"notFound,omitempty"`
}

// A SagaInstance is one instance in a list. Started is zero if only parked messages wait for it,
// or its first step has died.
type SagaInstance struct {
	Key     string    `json:"key"`
	Outcome string    `json:"outcome,omitempty"`
	Started time.Time `json:"started,omitzero"`
	Changed time.Time `json:"changed"`
	Stuck   bool      `json:"stuck,omitempty"`
}

// A SagaDetail is all about one instance. Its lists hold at most 200 items each.
type SagaDetail struct {
	SagaInstance
	Version int             `json:"version"`
	State   json.RawMessage `json:"state,omitempty"`
	Timers  []SagaTimer     `json:"timers,omitempty"`
	Pending map[string]int  `json:"pending,omitempty"` // how many Asks of each name
	Asks    []SagaMessage   `json:"asks,omitempty"`    // that are pending, or have failed with no step for that
	Parked  []SagaMessage   `json:"parked,omitempty"`
	Dead    []SagaMessage   `json:"dead,omitempty"` // messages whose steps have died
	History []SagaEvent     `json:"history,omitempty"`
	Events  int64           `json:"events"` // how many there have been; History has the last
}

// A SagaTimer is one that an instance has set.
type SagaTimer struct {
	Name  string    `json:"name"`
	Due   time.Time `json:"due"`
	Stuck bool      `json:"stuck,omitempty"` // it is long overdue
}

// A SagaMessage is a message that an instance waits for or on.
type SagaMessage struct {
	ID    string    `json:"id"`
	Step  string    `json:"step,omitempty"`
	Since time.Time `json:"since"`
	Stuck bool      `json:"stuck,omitempty"`
	Error string    `json:"error,omitempty"`
}

// A SagaEvent is a line of an instance's history.
type SagaEvent struct {
	Time      time.Time `json:"time"`
	Step      string    `json:"step"`
	Result    string    `json:"result"`
	MessageID string    `json:"messageId,omitempty"`
}

// Sagas returns the names, as "<app>.<Name>", of the sagas that a live process runs.
func (a *Admin) Sagas(ctx context.Context) ([]string, error) {
	offers, err := a.sagaOffers(ctx)
	var names []string
	for _, o := range offers {
		names = append(names, address.Qualified(o.App, o.Saga))
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// KnownSagas is Sagas, and also names those that have run before and whose app is now stopped.
// Each has left a subscription to the notices of its own steps' deaths.
func (a *Admin) KnownSagas(ctx context.Context) ([]string, error) {
	names, err := a.Sagas(ctx)
	if err != nil {
		return nil, err
	}
	notices, err := a.Status(ctx, message.DeadNotices)
	if err != nil && !errors.Is(err, catalog.ErrNotFound) {
		return nil, err
	}
	for _, s := range notices.Subscriptions {
		if strings.Contains(s.Selector, dead.SagaProperty+" = '"+s.Name+"'") {
			names = append(names, s.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func (a *Admin) sagaOffers(ctx context.Context) (offers []engine.Offer, err error) {
	presences, err := a.Presences(ctx)
	for _, p := range presences {
		if p.Broker == DefaultBroker {
			offers = append(offers, p.Sagas...)
		}
	}
	return offers, err
}

// A SagaError is why a saga cannot answer. It is ErrNotFound if the saga runs nowhere, or has no
// such instance.
type SagaError struct {
	text     string
	notFound bool
}

func (e *SagaError) Error() string { return e.text }

// Is reports whether the error is ErrNotFound.
func (e *SagaError) Is(target error) bool { return e.notFound && target == catalog.ErrNotFound }

// AskSaga puts a question to a saga that Sagas lists. If one of its processes does not answer
// within seconds, it asks the next.
func (a *Admin) AskSaga(ctx context.Context, saga string, question SagaQuestion) (SagaAnswer, error) {
	offers, err := a.sagaOffers(ctx)
	if err != nil {
		return SagaAnswer{}, err
	}
	body, _ := json.Marshal(question) // it has no type that could fail
	err = &SagaError{fmt.Sprintf("no running process has the saga %q: start its app", saga), true}
	for _, o := range offers {
		if address.Qualified(o.App, o.Saga) != saga || ctx.Err() != nil {
			continue
		}
		var answer SagaAnswer
		answer, err = a.askOffer(ctx, o, body)
		if _, answered := errors.AsType[*SagaError](err); answered || err == nil {
			return answer, err
		}
		err = fmt.Errorf("the saga %s does not answer: %s", saga, strings.TrimPrefix(err.Error(), "request to "))
	}
	return SagaAnswer{}, err
}

func (a *Admin) askOffer(ctx context.Context, o engine.Offer, question []byte) (answer SagaAnswer, err error) {
	ctx, cancel := context.WithTimeout(ctx, sagaPatience)
	defer cancel()
	a.client().Replies(ctx, message.Queue(o.Queue), engine.InternalMessage(question))(func(reply *message.Message, failure error) bool {
		err = failure
		if err == nil {
			err = json.Unmarshal(reply.Body, &answer)
		}
		return false
	})
	if err == nil && answer.Error != "" {
		err = &SagaError{answer.Error, answer.NotFound}
	}
	return answer, err
}
