package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/internal/doctor"
	"github.com/eilbote/eilbote/message"
)

// deadQueue is the commands under dmq, with their flags.
type deadQueue struct {
	*app
	name     string
	selector selectorFlag
	all      bool
}

func (a *app) dmq() *cobra.Command {
	q := &deadQueue{app: a}
	cmd := family("dmq", "List, show, replay or drop dead messages", q.list(), q.show(), q.replay(), q.drop())
	cmd.PersistentFlags().StringVar(&q.name, "queue", message.DMQ.Name(), "the dead `queue`")
	offer(cmd, "queue", func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return a.complete(queueKind, false)(cmd, nil, typed)
	})
	return cmd
}

// open finds the queue. The DMQ is created by its first message, and counts as empty until then.
func (q *deadQueue) open(ctx context.Context, s *session) (mailbox, error) {
	m, err := s.mailbox(ctx, []string{q.name}, queueKind)
	if isNotFound(err) && q.name == message.DMQ.Name() {
		return mailbox{status: admin.Status{Destination: message.DMQ}}, nil
	}
	return m, err
}

func (q *deadQueue) list() *cobra.Command {
	cmd := &cobra.Command{
		Use: "list", Short: "List dead messages with their errors", Args: cobra.NoArgs,
		Example: `  eilbote dmq list --selector "deadSubscription = 'createBill' AND deadError LIKE '%timeout%'"`,
	}
	l := q.listing(cmd)
	l.heading, l.row = []string{"ID", "DIED", "IN", "REASON", "DELIVERIES", "ERROR"}, deadRow
	l.registerLimit(cmd)
	q.selector.register(cmd)
	cmd.RunE = q.connected(func(ctx context.Context, s *session, _ []string) error {
		m, err := q.open(ctx, s)
		if err != nil {
			return err
		}
		listed, err := l.list(s, s.find(ctx, q.selector.String(), m))
		switch {
		case err != nil || listed > 0:
			return err
		case q.selector != "":
			return notFound("no message in %s matches", m)
		}
		q.note("There are no dead messages in %s.", m)
		return nil
	})
	return cmd
}

func deadRow(m found, now time.Time) []string {
	text := func(name string) string {
		value, _ := m.Properties.Text(name) // absent if the message was sent straight to the queue
		return cut(value, 100)
	}
	var died string
	if at := deadTime(m.Message); !at.IsZero() {
		died = age(now.Sub(at)) + " ago"
	}
	origin := strings.TrimSpace(text(message.DeadDestination) + " " + text(message.DeadSubscription))
	return []string{m.ID, died, origin, text(message.DeadReason), text(message.DeadDeliveries), text(message.DeadError)}
}

func deadTime(m *message.Message) time.Time {
	ms, err := m.Properties.Int(message.DeadTime)
	if err != nil {
		return time.Time{}
	}
	return time.UnixMilli(ms)
}

func (q *deadQueue) show() *cobra.Command {
	cmd := &cobra.Command{Use: "show [ID...]", Short: "Show dead messages with every field"}
	l := q.listing(cmd)
	l.single = true
	return q.choosing(cmd, func(ctx context.Context, s *session, m mailbox, selector string) error {
		listed, err := l.list(s, s.find(ctx, selector, m))
		return q.matched(int64(listed), m, err)
	})
}

func (q *deadQueue) replay() *cobra.Command {
	cmd := &cobra.Command{
		Use: "replay [ID...]", Short: "Return dead messages to where they died, once, with fresh attempts",
		Example: `  eilbote dmq replay 01KG3V8Z5R7Q2M4N6P8S0T1W3X
  eilbote dmq replay --selector "deadSubscription = 'createBill'"`,
	}
	return q.choosing(cmd, func(ctx context.Context, s *session, m mailbox, selector string) error {
		return q.take(ctx, m, selector, census{}, "replaying", "Replayed", s.admin.ReplayFound)
	})
}

func (q *deadQueue) drop() *cobra.Command {
	var yes consent
	cmd := yes.register(&cobra.Command{Use: "drop [ID...]", Short: "Remove dead messages for good"})
	return q.choosing(cmd, func(ctx context.Context, s *session, m mailbox, selector string) error {
		var agreed census
		if !yes {
			var err error
			agreed, err = s.survey(ctx, m, selector, func(*admin.Stored) {})
			if err := q.matched(agreed.matches, m, err); err != nil {
				return err
			}
			if err := yes.confirm(ctx, "remove %s from %s", count(agreed.matches, "message"), m); err != nil {
				return err
			}
		}
		return q.take(ctx, m, selector, agreed, "dropping", "Dropped", s.admin.DropFound)
	})
}

// choosing completes a command that works on the messages that IDs, a selector
// or --all choose. It does nothing if one of the IDs is missing.
func (q *deadQueue) choosing(cmd *cobra.Command, run func(ctx context.Context, s *session, m mailbox, selector string) error) *cobra.Command {
	q.selector.register(cmd)
	cmd.Flags().BoolVar(&q.all, "all", false, "every message in the queue")
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.Args = func(_ *cobra.Command, ids []string) error {
		if chosen := len(ids) > 0 || q.selector != ""; chosen == q.all {
			return invalid("choose messages either by ID or --selector, or with --all")
		}
		return nil
	}
	cmd.RunE = q.connected(func(ctx context.Context, s *session, ids []string) error {
		selector, err := q.selector.withIDs(ids)
		if err != nil {
			return err
		}
		m, err := q.open(ctx, s)
		if err == nil && len(ids) > 0 {
			_, err = s.survey(ctx, m, selector, func(dead *admin.Stored) {
				ids = slices.DeleteFunc(ids, func(id string) bool {
					return canonicalID(id) == dead.ID || canonicalID(id) == dead.Properties[message.DeadID]
				})
			})
		}
		if err != nil {
			return err
		}
		if len(ids) > 0 {
			return notFound("%s has no message %q: 'eilbote browse --id' looks everywhere", m, ids[0])
		}
		return run(ctx, s, m, selector)
	})
	return cmd
}

// A census is how many messages a selector has matched, and how far the queue reached then.
type census struct {
	matches int64
	end     admin.Cursor
}

// survey visits and counts the messages that a selector matches.
func (s *session) survey(ctx context.Context, in mailbox, selector string, visit func(*admin.Stored)) (census, error) {
	parsed, err := message.ParseSelector(selector)
	if err != nil {
		return census{}, err
	}
	p := startProgress("searching, found", 0)
	defer p.stop()
	step, err := s.admin.Search(ctx, in.destination(), in.Subscription, admin.Search{Selector: parsed}, func(m *admin.Stored) {
		visit(m)
		p.step()
	})
	return census{p.done.Load(), step.Cursor}, err
}

// matched returns an error if IDs or a selector matched no message. With --all, none is fine.
func (q *deadQueue) matched(n int64, m mailbox, err error) error {
	if err == nil && n == 0 && !q.all {
		return notFound("no message in %s matches", m)
	}
	return err
}

// A removal is the admin's ReplayFound or DropFound.
type removal func(ctx context.Context, queue message.Destination, search admin.Search, progress func(int64)) (admin.Removed, error)

// take leaves what has died since the census, if there was one: the operator has not agreed to that.
func (q *deadQueue) take(ctx context.Context, m mailbox, selector string, agreed census, doing, done string, remove removal) error {
	parsed, err := message.ParseSelector(selector)
	if err != nil {
		return err
	}
	total := agreed.matches
	if total == 0 && q.all {
		total = doctor.Held(m.MailboxReport)
	}
	p := startProgress(doing, total)
	removed, err := remove(ctx, m.destination(), admin.Search{Selector: parsed, Within: agreed.end}, p.set)
	p.stop()
	n, err := removed.Count, cmp.Or(err, removed.Stuck)
	if err != nil {
		return fmt.Errorf("%s %s, but: %w", strings.ToLower(done), count(n, "message"), err)
	}
	if n == 0 && !q.all {
		return notFound("nothing was %s: no dead message in %s matches, or a consumer holds it", strings.ToLower(done), m)
	}
	return q.report(tally{Messages: n}, "%s %s from %s.", done, count(n, "message"), m)
}
