package console

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
)

// A target is what a change applies to: a mailbox or a destination.
type target interface{ address() mailbox }

// change is changeAndAnswer for a change that has nothing to tell but an error.
func change[Target target, Request any](
	s *server, find func(context.Context, url.Values) (Target, error), apply func(context.Context, Target, Request) error,
) http.HandlerFunc {
	return changeAndAnswer(s, find, func(ctx context.Context, t Target, request Request) (struct{}, error) {
		return struct{}{}, apply(ctx, t, request)
	})
}

// changeAndAnswer serves a route that changes the target in its query, and logs what it did.
// A read-only console refuses it.
func changeAndAnswer[Target target, Request, Answer any](
	s *server, find func(context.Context, url.Values) (Target, error), apply func(context.Context, Target, Request) (Answer, error),
) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request Request
		if err := s.admitChange(w, r, &request); err != nil {
			fail(w, err)
			return
		}
		// A change that has begun outlasts its page, so that the log has its true outcome. It does not
		// outlast an outage, after which no one would expect it.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), requestTime)
		defer cancel()
		t, err := find(ctx, r.URL.Query())
		if err != nil {
			fail(w, err)
			return
		}
		answer, err := apply(ctx, t, request)
		m := t.address()
		s.readings.outdate()
		s.monitor.Forget(m.stored)

		log := s.client.Logger().With("route", r.URL.Path, "request", jsonText(request),
			"broker", m.Broker, "destination", m.Name, "subscription", m.Subscription, "peer", r.RemoteAddr)
		if err != nil {
			if statusOf(err) == http.StatusServiceUnavailable {
				log.Warn("an operator's change in the console has failed, and may have been made all the same", "error", err)
			}
			fail(w, err)
			return
		}
		log.Info("an operator made a change in the console", "answer", jsonText(answer))
		writeJSON(w, http.StatusOK, answer)
	}
}

// admitChange decodes the body into the request, unless the change is to be refused.
func (s *server) admitChange(w http.ResponseWriter, r *http.Request, request any) error {
	if s.readOnly {
		return refusal{http.StatusForbidden, errors.New("this console is read-only")}
	}
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, mostRequestBytes))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(request); err != nil {
		return badInput(fmt.Errorf("read the request: %w", err))
	}
	return nil
}

// jsonText writes a request or an answer for the log, with a selector's < and > as they were typed.
func jsonText[Value any](value Value) string {
	text, _ := json.Marshal(value) // it travels as JSON
	return unescapeMarkup.Replace(string(text))
}
