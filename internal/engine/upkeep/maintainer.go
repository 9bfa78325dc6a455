package upkeep

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eilbote/eilbote/internal/alert"
	"github.com/eilbote/eilbote/internal/backoff"
	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/engine/outbox"
	"github.com/eilbote/eilbote/internal/store"
	"github.com/eilbote/eilbote/internal/task"
)

// stepGap is the least time between two steps when messages fall due in quick succession.
const stepGap = 2 * time.Millisecond

// alertUpkeepFailing is for a shard whose upkeep fails while its broker answers.
const alertUpkeepFailing alert.Kind = "upkeep-failing"

// A Maintainer renews this client's leases in one partition, and does its share of the
// partition's upkeep. It works in steps of one call to Redis: three rounds in each lease,
// which renew and sweep, and a step whenever a message or timer falls due, or a message
// expires. It ends when the partition has vanished or has long been idle.
type Maintainer struct {
	upkeep      *Upkeep
	broker      *catalog.Broker
	destination *catalog.Destination
	partition   int
	shard       store.Shard
	wake        task.Signal
	next        atomic.Int64 // when, in Redis time, something falls due; 0 if nothing does
	used        atomic.Bool  // Maintain has returned it since the last step
	ended       atomic.Bool
	relay       atomic.Pointer[outbox.Relay] // nil until there is something to forward
	health      task.Health
	firing      firing
	backfilling sync.Map // the subscriptions that a goroutine is feeding

	// Only the goroutine of run uses these.
	failure catalog.LastingFailure
	alerted bool

	mu     sync.Mutex // guards the maps, and keeps a relay from starting after end
	leases map[Lease]struct{}
	dueIn  map[string]int64 // by subscription, the earliest time given to ExpectIn
}

// A Lease is a member of a mailbox, which its partition's maintainer renews.
type Lease interface {
	// Key names the member in Redis.
	Key() store.Member
	// Renew says that a renewal which was sent at the given time succeeded.
	Renew(sent time.Time)
	// Lose says that Redis no longer knows the member.
	Lose()
}

// Health returns the error of the last step.
func (m *Maintainer) Health() error { return m.health.Get() }

// Expect asks for a step once Redis's clock has passed the given time, unless
// that is 0.
func (m *Maintainer) Expect(at int64) {
	for at > 0 {
		next := m.next.Load()
		if next != 0 && next <= at {
			return
		}
		if m.next.CompareAndSwap(next, at) {
			m.wake.Raise()
			return
		}
	}
}

// ExpectIn is Expect for a time that a member's subscription has reported. The step then visits
// that, even if the time is not on the topic's agenda because the first release has set it.
func (m *Maintainer) ExpectIn(subscription string, at int64) {
	if at > 0 && subscription != "" {
		m.mu.Lock()
		m.dueIn[subscription] = store.Sooner(m.dueIn[subscription], at)
		m.mu.Unlock()
	}
	m.Expect(at)
}

// Forward wakes the relay that moves the partition's outbox to a target, and starts
// that relay if need be. The target is in the form of catalog.Target.Text.
func (m *Maintainer) Forward(target string) {
	m.mu.Lock()
	if m.relay.Load() == nil && !m.ended.Load() {
		m.relay.Store(m.upkeep.relays.StartRedis(m.destination, m.partition))
	}
	m.mu.Unlock()
	if r := m.relay.Load(); r != nil {
		r.Wake(target)
	}
}

// Add has the maintainer renew a lease until it is removed.
func (m *Maintainer) Add(l Lease) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.leases[l] = struct{}{}
}

// Remove undoes Add.
func (m *Maintainer) Remove(l Lease) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.leases, l)
	delete(m.dueIn, l.Key().Subscription)
}

func (m *Maintainer) run() {
	defer m.end()
	ctx, lease := m.broker.Catalog.Tasks.Context(), m.broker.Catalog.Lease
	contact, tick := Contact{Lease: lease}, lease/3
	var retry backoff.Retry
	var rounded, swept time.Time // when the last round and the last sweep that finished began
	busy := time.Now()
	for ctx.Err() == nil {
		started, step := time.Now(), store.UpkeepStep{Scope: store.WhatIsDue, Lease: lease}
		asked := m.next.Swap(0) == store.AtOnce
		if asked || started.Sub(rounded) >= tick/2 {
			step.Scope, rounded = store.Round, time.Time{}
		}
		if step.Scope == store.Round && started.Sub(swept) >= tick/2 {
			step.SweepUntil = contact.SweepUntil()
		}
		report, err := m.step(ctx, step)
		if err != nil {
			m.fail(err)
			contact.Lose()
			rounded = time.Time{}
			m.broker.BeatNow.Raise()
			backoff.Sleep(ctx, min(retry.Next(), tick/2))
			continue
		}
		m.health.Set(nil)
		contact.Note(started, report.Now)
		retry.Failures = 0
		if report.More {
			continue
		}
		if step.Scope == store.Round {
			rounded = started
		}
		if step.SweepUntil != 0 {
			swept = started
			m.clearAlert()
		}
		used := m.used.Swap(false)
		gone, longIdle := report.Version == "", started.Sub(busy) > max(time.Minute, 4*lease)
		switch {
		case used || m.hasWork(report):
			busy = started
		case gone || longIdle:
			retired := m.retire()
			if retired {
				return
			}
		}
		m.rest(ctx, rounded.Add(tick))
	}
}

// fail records a step that failed. A transient error raises an alert only if it lasts.
// Any other does so at once: it may strike only sweeps, with good steps between them.
func (m *Maintainer) fail(err error) {
	began := m.health.Set(err)
	lasting := m.failure.Note(m.broker, began)
	if m.broker.Catalog.Tasks.Context().Err() != nil || (store.IsTransient(err) && !lasting) {
		return
	}
	m.alerted = true
	m.broker.Catalog.Alerts.Raise(alert.Alert{
		Kind: alertUpkeepFailing, Subject: m.subject(), Destination: m.destination.Name,
		Cause:  "its upkeep fails, which renews leases, recovers messages and moves delayed ones: " + err.Error(),
		Remedy: "remove that cause, such as a missing right, a cluster node that is down, or a foreign key under " + string(m.shard),
	})
}

func (m *Maintainer) clearAlert() {
	if m.alerted {
		m.alerted = false
		m.broker.Catalog.Alerts.Clear(alertUpkeepFailing, m.subject())
	}
}

func (m *Maintainer) subject() string {
	return fmt.Sprintf("partition %d of %s", m.partition, m.destination.Name)
}

// complete adds this client's part to a step, and returns the leases that the step renews.
func (m *Maintainer) complete(step *store.UpkeepStep) (leases []Lease) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.leases) > 0 {
		step.Watcher = m.upkeep.ClientName(m.broker)
	}
	for subscription, at := range m.dueIn {
		if m.broker.Store.Clock.Until(at) <= 0 {
			step.Subscriptions = append(step.Subscriptions, subscription)
			delete(m.dueIn, subscription)
		}
	}
	if step.Scope != store.Round {
		return nil
	}
	for l := range m.leases {
		leases, step.Members = append(leases, l), append(step.Members, l.Key())
	}
	return leases
}

// step makes one call to Redis, and passes on what it reports.
func (m *Maintainer) step(ctx context.Context, step store.UpkeepStep) (store.UpkeepReport, error) {
	leases, sent := m.complete(&step), time.Now()
	ctx, cancel := context.WithTimeout(ctx, max(step.Lease/2, time.Second))
	defer cancel()
	report, err := m.broker.Store.Upkeep(ctx, m.shard, step)
	if err != nil {
		return report, err
	}
	for _, l := range leases {
		if slices.Contains(report.Gone, l.Key().Name) {
			l.Lose()
		} else {
			l.Renew(sent)
		}
	}
	m.Expect(report.Due)
	m.Expect(roundExpiry(report.Expiry))
	m.expectTimer(report.Timer, report.Now)
	for _, target := range report.Targets {
		m.Forward(target)
	}
	for _, subscription := range report.Backfills {
		m.backfill(subscription)
	}
	m.destination.Refresh(ctx, m.partition, report.Version)
	return report, nil
}

// rest waits for the next tick, or until something falls due.
func (m *Maintainer) rest(ctx context.Context, tick time.Time) {
	earliest := time.Now().Add(stepGap)
	for ctx.Err() == nil {
		wait := time.Until(tick)
		if next := m.next.Load(); next != 0 {
			wait = min(wait, max(m.broker.Store.Clock.Until(next), time.Until(earliest)))
		}
		if wait <= 0 {
			return
		}
		m.wake.Wait(ctx, wait)
	}
}

func (m *Maintainer) hasWork(report store.UpkeepReport) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.leases) > 0 || report.Due > 0 || report.Expiry > 0 || report.Timer > 0 || len(report.Targets) > 0
}

// retire takes an idle maintainer out of use. It reports false, and does nothing, if
// Maintain has handed it out since the last step.
func (m *Maintainer) retire() bool {
	m.upkeep.mu.Lock()
	defer m.upkeep.mu.Unlock()
	if m.used.Load() {
		return false
	}
	m.ended.Store(true)
	delete(m.upkeep.maintainers, partitionKey{m.broker, m.destination.Name, m.partition})
	return true
}

func (m *Maintainer) end() {
	m.clearAlert()
	m.mu.Lock()
	m.ended.Store(true)
	m.mu.Unlock()
	if r := m.relay.Load(); r != nil {
		r.Stop()
	}
}

// roundExpiry rounds a time of expiry up to store.ExpiryGrain.
func roundExpiry(expiry int64) int64 {
	return (expiry + store.ExpiryGrain - 1) / store.ExpiryGrain * store.ExpiryGrain
}
