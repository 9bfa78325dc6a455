package store

import (
	"context"
	"time"
)

// ExpiryGrain is the number of milliseconds to which callers of Upkeep round a time of
// expiry up, so that a stream of short-lived messages does not cost one step each.
const ExpiryGrain = 200

// A Scope says which mailboxes a step of upkeep visits on a topic that has many.
type Scope string

// The scopes.
const (
	Everything Scope = ""
	WhatIsDue  Scope = "due"   // those in which something is due or has expired
	Round      Scope = "round" // also those of the members, and those that may need a sweep
)

// An UpkeepStep says what a step of upkeep is to do.
type UpkeepStep struct {
	Scope         Scope
	Subscriptions []string // to visit in any scope
	Members       []Member // whose leases to renew
	Lease         time.Duration
	SweepUntil    int64
	// Watcher names a caller that others may count on to call again at the times of the report.
	Watcher string
}

// An UpkeepReport is what a step of upkeep found. It leaves out the times to come if
// enough watchers will call before them.
type UpkeepReport struct {
	More      bool  // another step is due at once
	Now       int64 // the server's time
	Version   string
	Due       int64    // the next scheduled time, or 0
	Expiry    int64    // the next expiry, or 0
	Timer     int64    // no timer is due before this; 0 if there is none
	Gone      []string // members whose lease could not be renewed
	Targets   []string // of the shard's outbox
	Backfills []string // the visited subscriptions that are being backfilled
}

// Upkeep renews leases, promotes and expires. Up to SweepUntil it also recovers
// the entries of members whose lease has run out, and ends their subscriptions.
func (s *Store) Upkeep(ctx context.Context, shard Shard, step UpkeepStep) (UpkeepReport, error) {
	args := upkeepArgs{
		Lease: step.Lease, SweepUntil: step.SweepUntil, Version: newToken(), Scope: string(step.Scope), Watcher: step.Watcher,
		ExpiryGrain: ExpiryGrain, SubscriptionCount: len(step.Subscriptions), Subscriptions: step.Subscriptions,
	}
	for _, m := range step.Members {
		args.Members = append(args.Members, m.Subscription, m.Name)
	}
	r, err := s.runNoWait(ctx, upkeepScript, shard, args)
	if err != nil {
		return UpkeepReport{}, err
	}
	return UpkeepReport{
		More: r.status == "more", Now: s.observe(r), Version: r.text(), Due: r.int(), Expiry: r.int(), Timer: r.int(),
		Gone: r.texts(), Targets: r.texts(), Backfills: r.texts(),
	}, r.end()
}
