package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/message"
)

// schedules reads those of a destination's timers that may need attention. Of the schedules that are
// furthest behind, it also finds out whether the last tick is unfinished.
func schedules(ctx context.Context, c *admin.Admin, d message.Destination, e *effort) ([]admin.Timer, error) {
	all, err := c.Schedules(ctx, d)
	if err != nil {
		return nil, err
	}
	e.entries += int64(len(all))
	now := c.Now()
	all = slices.DeleteFunc(all, func(t admin.Timer) bool { return !t.Paused && !t.Declared && !t.IsLate(now) && !hasSkipped(&t) })
	slices.SortFunc(all, byDue)
	var late, skipping []*admin.Timer
	for i := range all {
		if t := &all[i]; t.IsLate(now) {
			late = append(late, t)
		} else if hasSkipped(t) {
			skipping = append(skipping, t)
		}
	}
	slices.SortStableFunc(skipping, func(a, b *admin.Timer) int { return a.Last.Compare(b.Last) })
	for _, t := range slices.Concat(first(late), first(skipping)) {
		e.calls += 2
		fresh, err := c.Timer(ctx, d, t.Name)
		if err == nil {
			*t = fresh
		} else if !errors.Is(err, broker.ErrNotFound) {
			return nil, err
		}
	}
	return all, nil
}

func byDue(a, b admin.Timer) int {
	if order := a.Due.Compare(b.Due); order != 0 {
		return order
	}
	return strings.Compare(a.Name, b.Name)
}

// hasSkipped reports whether a schedule has left out ticks since its last one. With CatchUpNone,
// that is the only sign of a tick that does not end: the next one is never overdue.
func hasSkipped(t *admin.Timer) bool {
	if t.Paused || t.Last.IsZero() || t.Schedule.CatchUp != message.CatchUpNone {
		return false
	}
	next, err := t.Schedule.Next(t.Last)
	return err == nil && next.Before(t.Due)
}

// timers is what a snapshot holds about the timers of one destination.
type timers struct {
	snapshot Snapshot
	status   admin.Status
}

func (d timers) findings() []Finding {
	var late, paused, orphaned []admin.Timer
	for _, t := range d.snapshot.Schedules[d.status.Destination] {
		switch {
		case t.Paused:
			paused = append(paused, t)
		case t.IsLate(d.snapshot.Now), t.Unfinished && hasSkipped(&t):
			late = append(late, t)
		}
		if t.Declared && !d.status.HasDeclarer(t.Name) {
			orphaned = append(orphaned, t)
		}
	}
	return slices.Concat(d.each(late, ListTimers, d.late), d.each(paused, ResumeTimer, d.paused), d.each(orphaned, CancelTimer, d.orphaned))
}

func (d timers) finding(severity Severity, kind Kind, problem, fix string) Finding {
	return Finding{
		Severity: severity, Kind: kind, Broker: d.status.Broker, Destination: d.status.Destination, Problem: problem, Fix: fix,
		Remedy: Remedy{Action: ListTimers},
	}
}

func (d timers) command(words, name string) string {
	return Command(words, d.status.Destination.String(), name)
}

// each describes the first timers, with an action on each, and counts the rest.
func (d timers) each(all []admin.Timer, action Action, describe func(admin.Timer) Finding) (found []Finding) {
	for _, t := range first(all) {
		f := describe(t)
		f.Remedy = Remedy{Action: action, Timer: t.Name}
		found = append(found, f)
	}
	if more := len(all) - len(found); more > 0 {
		found = append(found, d.finding(found[0].Severity, found[0].Kind, "the same holds for "+count(int64(more), "more timer"),
			fmt.Sprintf("list them with `%s`", d.command("timer list --limit 0", ""))))
	}
	return found
}

// hasFirer reports whether a live process of a release that knows timers uses the destination.
func (d timers) hasFirer() bool {
	name := d.status.Destination.Name()
	listens := func(l admin.Listening) bool { return l.Destination == name }
	return slices.ContainsFunc(d.status.Mailboxes, func(m admin.MailboxReport) bool { return len(m.Consumers) > 0 && len(m.Outdated) == 0 }) ||
		slices.ContainsFunc(d.snapshot.Presences, func(p admin.Presence) bool {
			return p.Broker == d.status.Broker && p.Format > 0 && (slices.Contains(p.Sends, name) || slices.ContainsFunc(p.Listens, listens))
		})
}

const startFirer = "start a service that listens or sends to it; one of the first release does not fire timers"

// unfired does not wait for a timer to be late, because looking at a destination fires those that are due.
func (d timers) unfired() []Finding {
	if d.status.Timers == 0 || d.status.NextTimer == 0 || d.hasFirer() {
		return nil
	}
	return []Finding{d.finding(Warning, UnfiredTimers, "no running process fires its "+count(d.status.Timers, "timer"), startFirer)}
}

func (d timers) late(t admin.Timer) Finding {
	problem := fmt.Sprintf("the schedule %q is %s late", t.Name, age(d.snapshot.Now.Sub(t.Due)))
	if !t.IsLate(d.snapshot.Now) {
		problem = fmt.Sprintf("the schedule %q has left out every tick since %s", t.Name, t.Last.UTC().Format(time.RFC3339))
	}
	switch {
	case t.Unfinished:
		return d.finding(Warning, LateSchedule, problem+": its last tick is unfinished",
			fmt.Sprintf("ticks never overlap, so find that one with `%s`, and start, fix or speed up its handler", d.command("browse", "")))
	case slices.ContainsFunc(d.status.Mailboxes, func(m admin.MailboxReport) bool { return reachedLimit(d.status, m) != "" }):
		return d.finding(Error, LateSchedule, problem+": its queue is full", "let the queue's consumers catch up, or raise its limit; the schedule then goes on by itself")
	case !d.hasFirer():
		return d.finding(Error, LateSchedule, problem+": no running process fires it", startFirer)
	default:
		return d.finding(Warning, LateSchedule, problem+", although a process is there to fire it",
			"wait if many timers fell due at once; otherwise look for a full partition, or for the alert timers-failing")
	}
}

func (d timers) paused(t admin.Timer) Finding {
	severity, problem := Info, fmt.Sprintf("the %s %q is paused", t.Noun(), t.Name)
	if t.Due.Before(d.snapshot.Now) {
		severity, problem = Warning, fmt.Sprintf("%s, and was due %s ago", problem, age(d.snapshot.Now.Sub(t.Due)))
	}
	return d.finding(severity, PausedTimer, problem, fmt.Sprintf("run `%s`", d.command("timer resume", t.Name)))
}

func (d timers) orphaned(t admin.Timer) Finding {
	return d.finding(Warning, OrphanedSchedule, fmt.Sprintf("the listener that declared the schedule %q is not running", t.Name),
		fmt.Sprintf("start its service, or if the listener is retired or renamed, run `%s`", d.command("timer cancel", t.Name)))
}
