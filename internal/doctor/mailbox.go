package doctor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/message"
)

// mostNamed bounds the groups or timers in one place that get a finding each for the same cause.
const mostNamed = 5

// first returns those that get a finding each.
func first[T any](all []T) []T { return all[:min(len(all), mostNamed)] }

// A mailbox is what a snapshot holds about one queue or subscription.
type mailbox struct {
	admin.MailboxReport
	snapshot  Snapshot
	status    admin.Status
	listeners []listener
}

type listener struct {
	admin.Listening
	process admin.Presence
}

func (s Snapshot) mailbox(status admin.Status, report admin.MailboxReport) mailbox {
	m := mailbox{MailboxReport: report, snapshot: s, status: status}
	for _, p := range s.Presences {
		for _, l := range p.Listens {
			if p.Broker == status.Broker && l.Destination == status.Destination.Name() && l.Subscription == report.Subscription {
				m.listeners = append(m.listeners, listener{l, p})
			}
		}
	}
	return m
}

func (m mailbox) name() Mailbox { return Mailbox{m.status.Destination, m.Subscription} }

// arguments names the mailbox on the command line.
func (m mailbox) arguments() string {
	return strings.TrimSpace(m.status.Destination.String() + " " + m.Subscription)
}

// command returns a line for a shell that names the mailbox, and then what else is given.
func (m mailbox) command(words string, more ...string) string {
	return Command(words, append([]string{m.status.Destination.String(), m.Subscription}, more...)...)
}

func (m mailbox) finding(severity Severity, kind Kind, problem, fix string) []Finding {
	return []Finding{{
		Severity: severity, Kind: kind, Broker: m.status.Broker, Destination: m.status.Destination, Subscription: m.Subscription, Problem: problem, Fix: fix,
	}}
}

func (m mailbox) findings() []Finding {
	return slices.Concat(m.unconsumed(), m.paused(), m.limited(), m.standingBy(), m.full(), m.outdated(), m.gap(), m.backfill())
}

// outdated finds consumers of the first release that were cut off while their namespace was closed to it.
func (m mailbox) outdated() []Finding {
	if !m.status.NewFormat || len(m.Outdated) == 0 {
		return nil
	}
	labels := slices.Compact(slices.Sorted(slices.Values(m.Outdated)))
	return m.finding(Error, OldProcess,
		fmt.Sprintf("it has %s of the first release, which ignores the rates, pauses and holds of groups that this namespace uses: %s",
			count(int64(len(labels)), "consumer"), strings.Join(first(labels), ", ")),
		"stop those processes, and start them again with the current release")
}

func (m mailbox) unconsumed() []Finding {
	held := Held(m.MailboxReport)
	switch {
	case held == 0:
		return nil
	case m.snapshot.IsDeadQueue(m.status):
		var queue string
		if m.status.Destination != message.DMQ {
			queue = " --queue " + m.status.Destination.Name()
		}
		return Remedy{Action: Triage}.offer(m.finding(Warning, Dead, "it holds "+count(held, "dead message"),
			fmt.Sprintf("see why with `eilbote dmq list%s`, fix the cause, then run `eilbote dmq replay%[1]s --all`", queue)))
	case len(m.Consumers) > 0:
		return nil
	}
	fix := "start the service that listens to it"
	if m.status.Topic {
		fix += fmt.Sprintf(", or if that is retired, run `%s`", m.command("subscription delete"))
	}
	switch {
	case m.Ready > 0:
		return m.finding(Error, NoConsumer, fmt.Sprintf("it has no consumer for %s, ready for up to %s", count(m.Ready, "message"), age(m.Oldest)), fix)
	case m.Leased > 0:
		return m.finding(Error, NoConsumer, fmt.Sprintf("it has no consumer, and one that died held %s", count(m.Leased, "message")), fix)
	default:
		return m.finding(Warning, NoConsumer, fmt.Sprintf("it has no consumer for %s not yet due", count(held, "message")), fix)
	}
}

func (m mailbox) paused() []Finding {
	if !m.Paused {
		return nil
	}
	severity := Info
	if m.Ready > 0 {
		severity = Error
	}
	return Remedy{Action: Resume}.offer(m.finding(severity, Paused, fmt.Sprintf("it is paused with %s ready", count(m.Ready, "message")),
		fmt.Sprintf("run `%s`", m.command("resume"))))
}

func (m mailbox) limited() []Finding {
	if m.Paused || m.Ready == 0 || len(m.Consumers) == 0 {
		return nil
	}
	var limits []string
	if m.Limits.Rate > 0 {
		limits = append(limits, fmt.Sprintf("a rate of %d per %s", m.Limits.Rate, m.Limits.Per))
	}
	if m.Limits.Concurrency > 0 {
		limits = append(limits, fmt.Sprintf("a global concurrency of %d", m.Limits.Concurrency))
	}
	if len(limits) == 0 {
		return nil
	}
	who, fix := "its listeners", fmt.Sprintf("raise it with `eilbote limit %s` and --rate or --concurrency", m.arguments())
	if m.Overridden {
		who, fix = "an operator", fix+", or undo it with --reset"
	}
	return Remedy{Action: ChangeLimits}.offer(m.finding(Warning, Limited,
		fmt.Sprintf("it has %s ready under %s, set by %s", count(m.Ready, "message"), strings.Join(limits, " and "), who), fix))
}

func (m mailbox) standingBy() (found []Finding) {
	for _, l := range m.listeners {
		if l.StandingBy == "" {
			continue
		}
		severity, fix := Info, "none is needed during a rolling deployment or for a spare; otherwise give it the mode and selector of the others, or its own subscription"
		if len(m.Consumers) == 0 {
			severity, fix = Error, "no other consumer is active, so it will not take over by itself: remove the cause"
		}
		found = append(found, m.finding(severity, StandingBy,
			fmt.Sprintf("%s stands by: %s", who(l.process, l.Listener), l.StandingBy), fix)...)
	}
	return found
}

// selectors returns those of a queue's consumers, if each has one and messages are ready.
func (m mailbox) selectors() []*message.Selector {
	if m.status.Topic || m.Ready == 0 {
		return nil
	}
	var selectors []*message.Selector
	for _, l := range m.listeners {
		selector, err := message.ParseSelector(l.Selector)
		if err != nil || strings.TrimSpace(l.Selector) == "" {
			return nil
		}
		selectors = append(selectors, selector)
	}
	return selectors
}

func (m mailbox) unmatched() []Finding {
	selectors := m.selectors()
	if len(selectors) == 0 || m.snapshot.IsDeadQueue(m.status) {
		return nil
	}
	var ids, texts []string
	for _, s := range m.snapshot.Samples[m.name()] {
		if s.State == admin.Ready && !slices.ContainsFunc(selectors, func(x *message.Selector) bool { return x.Matches(s.Message) }) {
			ids = append(ids, s.ID)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	for _, selector := range selectors {
		texts = append(texts, selector.String())
	}
	slices.Sort(texts)
	return Remedy{Action: Browse}.offer(m.finding(Error, NoMatch,
		fmt.Sprintf("no consumer's selector (%s) matches %s, such as %s", strings.Join(slices.Compact(texts), "; "), count(int64(len(ids)), "ready message"), ids[0]),
		fmt.Sprintf("compare their properties in `%s`, then widen a selector or start a consumer for them", m.command("browse"))))
}

func (m mailbox) full() []Finding {
	limit := reachedLimit(m.status, m.MailboxReport)
	if limit == "" {
		return nil
	}
	severity, effect := Error, "sends are refused"
	switch {
	case m.status.WhenFull == "block":
		effect = "senders wait"
	case strings.HasPrefix(m.status.WhenFull, "remove-"):
		severity, effect = Warning, "each send evicts a message"
	}
	return m.finding(severity, Full, fmt.Sprintf("it is at its limit of %s, so %s", limit, effect), "let its consumers catch up, add more, or raise the limit")
}

// reachedLimit names the limit that a message of average size would pass, if any.
func reachedLimit(s admin.Status, m admin.MailboxReport) string {
	held, partitions := Held(m), int64(max(1, s.Partitions))
	switch {
	case s.MaxMessages > 0 && held >= s.MaxMessages*partitions:
		return count(s.MaxMessages, "message")
	case s.MaxBytes > 0 && held > 0 && m.Bytes+m.Bytes/held > s.MaxBytes*partitions:
		return count(s.MaxBytes, "byte")
	default:
		return ""
	}
}

// unrouted finds a topic that has dropped messages for want of a subscription.
// That is normal for the notices of deaths.
func unrouted(s admin.Status) []Finding {
	n := s.Dropped["unrouted"]
	if n == 0 || s.Destination.Name() == message.DeadNotices.Name() {
		return nil
	}
	f := Finding{
		Severity: Info, Kind: NoMatch, Broker: s.Broker, Destination: s.Destination,
		Problem: fmt.Sprintf("it has dropped %s that no subscription matched", count(n, "message")),
		Fix:     fmt.Sprintf("if they were wanted, check the selectors in `eilbote topic show %s`", s.Destination.Name()),
	}
	if len(s.Subscriptions) == 0 {
		f.Severity, f.Problem = Warning, fmt.Sprintf("it has no subscription and has dropped %s", count(n, "message"))
		f.Fix = fmt.Sprintf("start a listener, or collect messages ahead of it with `eilbote subscription create %s NAME`", s.Destination.Name())
	}
	return []Finding{f}
}

func who(p admin.Presence, listener string) string {
	name := strings.Trim(p.App+"."+listener, ".")
	if name == "" {
		name = "a client"
	}
	return fmt.Sprintf("%s on %s (pid %d)", name, p.Host, p.PID)
}

func count(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func age(d time.Duration) time.Duration { return max(0, d).Round(time.Second) }
