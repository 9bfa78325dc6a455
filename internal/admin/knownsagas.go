package admin

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/engine/dead"
	"github.com/eilbote/eilbote/message"
)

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
