package admin

import (
	"context"
	"time"

	"github.com/eilbote/eilbote/internal/admin/history"
	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/store"
	"github.com/eilbote/eilbote/message"
)

// History finds the journals of all brokers.
func (a *Admin) History(ctx context.Context) (*history.Reader, error) {
	return history.Open(ctx, a.client().Catalog())
}

// CheckRetain refuses a value of Retain that could not be stored.
func CheckRetain(retain time.Duration) error { return catalog.CheckRetain(retain) }

// SetDefaultRetain has the clients of the namespace that open from now on retain messages, as if
// they had that for their Config.Retain. It gives way to a process of the first release.
func (a *Admin) SetDefaultRetain(ctx context.Context, retain time.Duration) error {
	if err := catalog.CheckRetain(retain); err != nil {
		return err
	}
	if err := a.client().Catalog().Default().Store.SetDefaultRetain(ctx, max(0, retain)); err != nil {
		return err
	}
	return a.client().Upkeep().Synchronize(ctx)
}

// ForgetGap ends the finding about what a subscription's backfill has missed. The messages stay
// counted as lost.
func (a *Admin) ForgetGap(ctx context.Context, topic message.Destination, subscription string) error {
	m, err := a.find(ctx, topic, subscription)
	if err != nil {
		return err
	}
	return m.apply(ctx, store.ForgetGap())
}
