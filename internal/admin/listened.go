package admin

import (
	"context"

	"github.com/eilbote/eilbote/internal/store"
)

// A Sighting says when a listener last listened on a mailbox.
type Sighting = store.Sighting

// Sightings returns, by broker, who has listened on what, the most recent last. They outlast
// their processes. The first release leaves none.
func (a *Admin) Sightings(ctx context.Context) (map[string][]Sighting, error) {
	all := map[string][]Sighting{}
	for _, b := range a.client().Catalog().Brokers() {
		err := b.Retry(ctx, func(ctx context.Context) (err error) {
			all[b.Name], err = b.Store.Sightings(ctx)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}
