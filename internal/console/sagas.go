package console

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/admin"
)

type sagaName struct {
	Name string `json:"name"`
	Runs bool   `json:"runs"` // in a live process, without which nothing can be asked about it
}

func (s *server) sagas(ctx context.Context, _ url.Values) ([]sagaName, error) {
	known, err := s.client.KnownSagas(ctx)
	if err != nil {
		return nil, err
	}
	running, err := s.client.Sagas(ctx)
	all := []sagaName{}
	for _, name := range known {
		all = append(all, sagaName{name, slices.Contains(running, name)})
	}
	return all, err
}

func (s *server) sagaOutcomes(ctx context.Context, query url.Values) (*admin.SagaTally, error) {
	answer, err := s.client.AskSaga(ctx, query.Get("saga"), admin.SagaQuestion{Tally: true})
	return answer.Tally, err
}

func (s *server) sagaInstances(ctx context.Context, query url.Values) (rowPage[admin.SagaInstance], error) {
	skip, skipErr := wholeNumber(query, "skip")
	minutes, ageErr := wholeNumber(query, "older")
	if err := errors.Join(skipErr, ageErr); err != nil {
		return rowPage[admin.SagaInstance]{}, err
	}
	answer, err := s.client.AskSaga(ctx, query.Get("saga"), admin.SagaQuestion{List: &admin.SagaFilter{
		Outcome: query.Get("outcome"), Running: query.Get("show") == "running", Stuck: query.Get("show") == "stuck",
		OlderThan: milliseconds(int64(minutes) * time.Minute.Milliseconds()), ByUrgency: true, Skip: skip,
	}})
	page := rowPageOf(answer.Instances, 0, pageSize, func(i admin.SagaInstance) admin.SagaInstance { return i })
	page.Skip, page.More = skip, page.More || answer.More
	return page, err
}

// unescapeMarkup undoes what encoding/json does for the sake of HTML, and skips escaped backslashes.
var unescapeMarkup = strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&")

type instanceReport struct {
	*admin.SagaDetail
	// State is indented text, because the browser would round large numbers.
	State string `json:"state"`
}

func (s *server) sagaInstance(ctx context.Context, query url.Values) (instanceReport, error) {
	detail, err := s.askInstance(ctx, query.Get("saga"), query.Get("key"), admin.SagaQuestion{Show: query.Get("key")})
	if err != nil || len(detail.State) == 0 {
		return instanceReport{SagaDetail: detail}, err
	}
	var state bytes.Buffer
	err = json.Indent(&state, detail.State, "", "  ")
	return instanceReport{detail, unescapeMarkup.Replace(state.String())}, err
}

type endRequest struct {
	Key     string `json:"key"`
	Outcome string `json:"outcome"`
}

// endInstance takes the saga's queue, which has the saga's name.
func (s *server) endInstance(ctx context.Context, m mailbox, r endRequest) error {
	_, err := s.askInstance(ctx, m.Name, r.Key, admin.SagaQuestion{End: r.Key, Outcome: r.Outcome})
	if _, answered := errors.AsType[*admin.SagaError](err); answered && !errors.Is(err, broker.ErrNotFound) {
		return conflict(err)
	}
	return err
}

func (s *server) askInstance(ctx context.Context, saga, key string, question admin.SagaQuestion) (*admin.SagaDetail, error) {
	if key == "" || !utf8.ValidString(key) {
		return nil, badInput(fmt.Errorf("the key is %.100q: give UTF-8 text that is not empty", key))
	}
	answer, err := s.client.AskSaga(ctx, saga, question)
	if err == nil && answer.Detail == nil {
		err = fmt.Errorf("the answer of the saga %q has no instance: use a console of the app's version", saga)
	}
	return answer.Detail, err
}
