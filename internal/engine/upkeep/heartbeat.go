package upkeep

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eilbote/eilbote/internal/backoff"
	"github.com/eilbote/eilbote/internal/engine/catalog"
)

const (
	// beatGap is the least time between beats, because requests for one come in bursts.
	beatGap = 20 * time.Millisecond
	// evictEvery is how often unused destinations leave the broker's cache.
	evictEvery = time.Minute
)

// A heartbeat registers a client with one broker, three times in each lease. That
// keeps the client's presence and temporary destinations alive, finds those of dead
// clients, and shows whether the broker is within reach.
type heartbeat struct {
	upkeep  *Upkeep
	broker  *catalog.Broker
	name    string      // the client's ID on this broker
	started atomic.Bool // the broker knows the client

	beating sync.Mutex // guards left: a beat after leave would bring the presence back
	left    bool
}

// register publishes the client's presence, and reads the broker's clock.
func (h *heartbeat) register(ctx context.Context) error { return h.registerWith(ctx, nil) }

// registerWith also takes or renews the lease on some temporary destinations.
func (h *heartbeat) registerWith(ctx context.Context, temporary []string) error {
	c := h.broker.Catalog
	presence, listeners := h.upkeep.presence(h.broker, h.name)
	reply, err := h.broker.Store.Register(ctx, h.name, presence, c.Lease, 0, temporary, listeners...)
	if err == nil {
		h.broker.NoteHeartbeat(reply)
	}
	return err
}

func (h *heartbeat) run() {
	c := h.broker.Catalog
	contact, evicted := Contact{Lease: c.Lease}, time.Now()
	var retry backoff.Retry
	for c.Tasks.Context().Err() == nil {
		started := time.Now()
		err := h.beat(&contact)
		changed := h.broker.Health.Set(err)
		if changed && !c.IsClosed() {
			h.report(err)
		}
		if err != nil {
			contact.Lose()
			retry.Wait(c.Tasks.Context())
			continue
		}
		retry.Failures = 0
		if time.Since(evicted) > evictEvery {
			evicted = started
			h.broker.EvictUnused()
		}
		backoff.Sleep(c.Tasks.Context(), beatGap)
		h.broker.BeatNow.Wait(c.Tasks.Context(), time.Until(started.Add(c.Lease/3)))
	}
}

// report logs a change in the health of the broker.
func (h *heartbeat) report(err error) {
	log := h.broker.Catalog.Logger.With("broker", h.broker.Server.String())
	if err != nil {
		log.Warn("the broker is out of reach; work resumes when it is back", "error", err)
	} else {
		log.Info("the broker is back")
	}
}

func (h *heartbeat) beat(contact *Contact) error {
	h.beating.Lock()
	defer h.beating.Unlock()
	if h.left {
		return nil
	}
	c := h.broker.Catalog
	ctx, cancel := context.WithTimeout(c.Tasks.Context(), max(catalog.CloseTimeout, c.Lease/3))
	defer cancel()
	presence, listeners := h.upkeep.presence(h.broker, h.name)
	sent := time.Now()
	reply, err := h.broker.Store.Register(ctx, h.name, presence, c.Lease, contact.SweepUntil(), h.broker.Owned(), listeners...)
	if err != nil {
		return err
	}
	h.broker.NoteHeartbeat(reply)
	step := contact.Note(sent, reply.Now)
	if step != 0 && !h.broker.Store.Clock.IsPinned() {
		c.Logger.Warn("the broker's clock has stepped; delays and expiry follow it", "broker", h.broker.Server.String(), "by", step.Round(time.Millisecond))
	}
	if h.upkeep.committer.IsIdle(h.broker) {
		h.broker.NoteCommitsWork() // the broker answers, and no commit is in flight to note that
	}
	for _, name := range reply.Orphans {
		_ = h.upkeep.destroyTemporary(ctx, h.broker, name, true) // what fails is an orphan again next time
	}
	h.broker.FlushCounts(ctx)
	return nil
}

// leave deletes the client's temporary destinations and its presence. If the
// broker is out of reach, other clients do that once the lease has run out.
func (h *heartbeat) leave(ctx context.Context) {
	if !h.started.Load() || h.broker.Health.Get() != nil || h.broker.IsDown() {
		return
	}
	h.beating.Lock()
	defer h.beating.Unlock()
	h.left = true
	bounded := func(call func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), catalog.CloseTimeout)
		defer cancel()
		return call(ctx)
	}
	for _, name := range h.broker.Owned() {
		err := bounded(func(ctx context.Context) error { return h.upkeep.destroyTemporary(ctx, h.broker, name, true) })
		if err != nil {
			return
		}
	}
	_ = bounded(func(ctx context.Context) error {
		h.broker.FlushCounts(ctx)
		_, listeners := h.upkeep.presence(h.broker, h.name)
		_, err := h.broker.Store.Register(ctx, h.name, "", 0, 0, nil, listeners...) // an empty presence ends it
		return err
	})
}
