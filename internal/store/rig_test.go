package store

import (
	"context"
	"log/slog"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/internal/connect"
	"github.com/eilbote/eilbote/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	lease   = time.Minute
	forever = math.MaxInt64 >> 12 // a time that Lua holds exactly
)

// A rig is a store in a namespace of its own.
type rig struct {
	*Store
	t        *testing.T
	ctx      context.Context
	raw      redis.UniversalClient
	tap      *tap
	sequence int64
	seen     map[*script][]string // the statuses that expect has checked
}

func newRig(t *testing.T, url string) *rig {
	t.Helper()
	server, err := connect.Open(t.Context(), connect.Config{URL: url, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Close()) })
	r := &rig{
		Store: New(server, testenv.Namespace(t), 0), t: t, ctx: t.Context(),
		raw: testenv.Raw(t, url), tap: &tap{}, seen: map[*script][]string{},
	}
	server.Client().AddHook(r.tap)
	return r
}

// A tap records the replies of scripts, or answers in Redis's place.
type tap struct {
	script  *script // the only one to record
	replies [][]any
	forged  *any
}

func (*tap) DialHook(next redis.DialHook) redis.DialHook { return next }

func (*tap) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (p *tap) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		call, ok := cmd.(once)
		if !ok || p.script == nil || (cmd.Args()[1] != p.script.sha() && cmd.Args()[1] != p.script.source()) {
			return next(ctx, cmd)
		}
		if p.forged != nil {
			call.SetVal(*p.forged)
			return nil
		}
		err := next(ctx, cmd)
		if err == nil {
			p.replies = append(p.replies, call.Val().([]any))
		}
		return err
	}
}

// expect makes a call, and checks the status of the script's first reply. Then it
// repeats the call, without Redis, on each way to damage that reply: all must fail.
func expect[T any](r *rig, sc *script, status string, call func() (T, error)) (T, error) {
	r.t.Helper()
	*r.tap = tap{script: sc}
	defer func() { *r.tap = tap{} }()
	result, err := call()
	require.NotEmpty(r.t, r.tap.replies, "%s gave no reply: %v", sc.name, err)
	require.NotErrorIs(r.t, err, errMalformed)
	sound := r.tap.replies[0]
	require.Equal(r.t, status, sound[0])
	r.seen[sc] = append(r.seen[sc], status)

	damaged := append(withWrongType(sound), slices.Concat([]any{"surprise"}, sound[1:]), slices.Concat(sound, []any{"extra"}))
	for n := range sound {
		damaged = append(damaged, sound[:n])
	}
	for _, forged := range damaged {
		r.tap.forged = &forged
		_, err := call()
		require.ErrorIs(r.t, err, errMalformed, "on the reply %#v", forged)
		require.ErrorContains(r.t, err, sc.name)
	}
	return result, err
}

// withWrongType returns copies of a value, in each of which one part is nil or of another type.
func withWrongType(value any) []any {
	list, ok := value.([]any)
	if _, isText := value.(string); isText {
		return []any{nil, int64(7)}
	} else if !ok {
		return []any{nil, "7"}
	}
	copies := []any{nil, "ok"}
	for i, item := range list[:min(len(list), 16)] {
		for _, wrong := range withWrongType(item) {
			changed := slices.Clone(list)
			changed[i] = wrong
			copies = append(copies, changed)
		}
	}
	return copies
}

// succeed is expect for a call that must not fail.
func succeed[T any](r *rig, sc *script, status string, call func() (T, error)) T {
	r.t.Helper()
	result, err := expect(r, sc, status, call)
	require.NoError(r.t, err)
	return result
}

// outcome is expect for a call that returns only an error.
func (r *rig) outcome(sc *script, status string, call func() error) error {
	r.t.Helper()
	_, err := expect(r, sc, status, func() (any, error) { return nil, call() })
	return err
}

// A place is a declared shard, with one of its mailboxes.
type place struct {
	Mailbox
	version       string
	subscriptions []string
}

func (r *rig) declare(name string, want Description) place {
	r.t.Helper()
	d, _, err := r.Declare(r.ctx, name, 0, Create, want)
	require.NoError(r.t, err)
	p := place{Mailbox: Mailbox{Shard: r.Shard(name, 0)}, version: d.Version}
	for _, sub := range d.Subscriptions {
		p.subscriptions = append(p.subscriptions, sub.Name)
	}
	if !d.Topic {
		p.subscriptions = []string{""}
	}
	p.Subscription = p.subscriptions[0]
	return p
}

func (r *rig) queue(name string) place { return r.declare(name, Description{}) }

func (r *rig) topic(name string, subscriptions ...string) place {
	want := Description{Topic: true}
	for _, sub := range subscriptions {
		want.Subscriptions = append(want.Subscriptions, Subscription{Name: sub, Mode: Ahead})
	}
	return r.declare(name, want)
}

func (r *rig) missing() Mailbox { return Mailbox{Shard: r.Shard("missing", 0)} }

func (p place) put(data string) *Put {
	return &Put{Shard: p.Shard, Version: p.version, Subscriptions: p.subscriptions, Data: []byte(data), Marks: Marks{Priority: 4}}
}

func (c *Call) add(u Unit, s *Settle, p *Put) *Call {
	c.Begin(u)
	if s != nil {
		c.Settle(s)
	}
	if p != nil {
		c.Put(p)
	}
	c.End()
	return c
}

func (r *rig) nextSender() Sender {
	r.sequence++
	return Sender{Shard: r.Root(), Name: "sender", Sequence: r.sequence}
}

// commit applies a call, and returns the script's status.
func (r *rig) commit(c *Call) string {
	r.t.Helper()
	*r.tap = tap{script: commitScript}
	out, err := r.Commit(r.ctx, r.nextSender(), forever, c)
	require.NoError(r.t, err)
	require.Empty(r.t, out.Verdicts)
	require.Empty(r.t, out.Stale)
	return r.tap.replies[0][0].(string)
}

func (r *rig) send(p place, bodies ...string) {
	r.t.Helper()
	var c Call
	for _, body := range bodies {
		c.add(Unit{Home: p.Shard}, nil, p.put(body))
	}
	r.commit(&c)
}

func (r *rig) join(m Mailbox, name string) (Member, Reader) {
	r.t.Helper()
	member := Member{Mailbox: m, Name: name}
	_, err := r.Join(r.ctx, member, lease, 0, Terms{Topic: m.Subscription != "", Mode: Durable, Role: AsConsumer})
	require.NoError(r.t, err)
	read, err := r.NewReader(r.ctx, member)
	require.NoError(r.t, err)
	r.t.Cleanup(read.Close)
	read.(*reader).node.AddHook(r.tap)
	return member, read
}

func (r *rig) take(read Reader, n int) []Entry {
	r.t.Helper()
	f, err := read.Take(r.ctx, n, true)
	require.NoError(r.t, err)
	return f.Entries
}

func (r *rig) report(m Mailbox) MailboxReport {
	r.t.Helper()
	_, reports, err := r.Inspect(r.ctx, m, false)
	require.NoError(r.t, err)
	require.Len(r.t, reports, 1)
	return reports[0]
}

func (r *rig) requireNow(ms int64) {
	r.t.Helper()
	require.WithinDuration(r.t, time.Now(), time.UnixMilli(ms), time.Minute)
}

func bodies(entries []Entry) []string {
	var all []string
	for _, e := range entries {
		all = append(all, e.Data)
	}
	return all
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
