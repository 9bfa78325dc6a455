package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	blockFor    = 2 * time.Second
	readTimeout = blockFor + 3*time.Second
	fetchBytes  = 8_000_000 // about the most that one read returns
	keptBytes   = 16 << 10  // the most that an idle reader keeps of its buffer
	crampedRead = 32        // a direct read of fewer small entries is slower than a script
	chosenLane  = "t"       // where entries that a selector chose are pending
)

// A Gate says whether a mailbox's entries may be read freely.
type Gate string

// The gates. Behind any but Open, only Take and Choose may fetch.
const (
	Open    Gate = ""
	Paused  Gate = "paused"
	Limited Gate = "limited"
)

// A Fetch is the result of a read.
type Fetch struct {
	Entries []Entry
	Gate    Gate
	Due     int64         // when an entry or a timer is next due, or 0
	Dry     bool          // there was less than asked for
	Floor   string        // if not dry, the most urgent lane that may hold more
	Wait    time.Duration // until the rate allows more; otherwise the bell rings
	Cramped bool          // large entries elsewhere keep direct reads short, and Take gets more
	Rang    bool          // the bell has rung: Take comes next
	Remixed bool          // Selectors has changed, and nothing was taken
	Tried   int           // how many of the chosen entries are dealt with
	// ReliedOn says that other members may be left asleep because this one waits. If it
	// stops wanting entries, it must Take none, which wakes them in its place.
	ReliedOn bool
	// MayBlock says, after a Take without ring, that the member may Read without a floor.
	// If it may not and the fetch is dry, enough others do, and its bell rings when it is needed.
	MayBlock bool
}

// A Reader fetches for one member, on a connection of its own. It never reconnects,
// because after a failover the new master may give the same IDs to other messages.
// So after any error the member must be replaced. Only Close may be called while
// another method runs.
type Reader interface {
	// Close ends the connection, and a read that is blocked on it.
	Close()
	// Take leases up to n entries, strictly by urgency and within the mailbox's
	// limits. It clears the bell, even if n is zero. With ring, a fetch that is dry
	// makes the bell ring when there may be more.
	Take(ctx context.Context, n int, ring bool) (Fetch, error)
	// Choose is Take among the given entries, which Scan found.
	Choose(ctx context.Context, n int, chosen []Entry) (Fetch, error)
	// Lanes are the mailbox's lanes in reading order, as of the last fetch.
	Lanes() []string
	// Selectors are those of a subscription's consumers while they differ, as of
	// the last Take or Choose.
	Selectors() []string
	// Read leases up to n entries from each lane down to floor, and keeps their
	// bodies out of Lua. Without a floor it reads all lanes, and waits a while if
	// they are empty. It does not heed the gate, but reports it. If Selectors is
	// out of date, it reports the gate as Limited.
	// The entries are appended to into.
	Read(ctx context.Context, n int, floor string, into []Entry) (Fetch, error)
	// Await waits a while for the bell, and reports whether it rang.
	Await(ctx context.Context) (bool, error)
	// Scan returns the entries after each given lane's cursor without leasing them,
	// and the most that it returns of one lane.
	Scan(ctx context.Context, cursors map[string]string) ([]Entry, int, error)
}

type reader struct {
	transport *redisTransport
	store     *Store
	member    Member
	conn      *redis.Client
	node      *redis.Client // conn, with time for a blocking read
	bell      string
	lanes     []string // in reading order
	keys      []string // of the lanes
	list      string   // the lanes as stored
	big       int64    // the size to assume of an entry: see lua/lib/sizes.lua
	mix       string   // a token that changes with selectors
	selectors []string

	// These are reused from read to read.
	scratch reply
	raw     bytes.Buffer
}

// NewReader returns the reader of a member that has joined.
func (s *Store) NewReader(ctx context.Context, m Member) (Reader, error) {
	return s.newReader(ctx, s, m)
}

func (t *redisTransport) newReader(ctx context.Context, s *Store, m Member) (Reader, error) {
	conn, err := t.server.Dedicated(ctx, string(m.Shard))
	if err != nil {
		return nil, t.failure(ctx, err, true)
	}
	conn.AddHook(&dialOnce{})
	return &reader{transport: t, store: s, member: m, conn: conn, node: conn.WithTimeout(readTimeout), bell: m.key() + ":bell:" + m.Name}, nil
}

func (r *reader) Close() { _ = r.conn.Close() }

func (r *reader) Take(ctx context.Context, n int, ring bool) (Fetch, error) {
	manner := "glance"
	if ring {
		manner = "take"
	}
	return r.take(ctx, takeArgs{Count: n, Manner: manner})
}

func (r *reader) Choose(ctx context.Context, n int, chosen []Entry) (Fetch, error) {
	args := takeArgs{Count: n, Manner: "choose", Lanes: r.list, Chosen: make([]string, 0, 2*len(chosen))}
	for i := range chosen {
		args.Chosen = append(args.Chosen, chosen[i].Lane, chosen[i].ID)
	}
	return r.take(ctx, args)
}

func (r *reader) take(ctx context.Context, args takeArgs) (Fetch, error) {
	args.Subscription, args.Member, args.Mix = r.member.Subscription, r.member.Name, r.mix
	reply, err := failOnStatus(r.transport.runOn(ctx, r.node, takeScript, false, takeScript.command(r.member.Shard, args)))
	if err != nil {
		return Fetch{}, err
	}
	r.store.observe(reply)
	lanes, big := reply.text(), reply.int()
	f := Fetch{Due: reply.int(), Gate: Gate(reply.text())}
	mix, selectors := reply.text(), reply.text()
	f.Dry, f.Wait, f.Tried = reply.int() == 1, time.Duration(reply.int())*time.Millisecond, int(reply.int())
	f.ReliedOn, f.MayBlock = reply.int() == 1, reply.int() == 1
	for list := reply.list(); list.more(); {
		f.Entries = append(f.Entries, newEntry(list.text(), list.text(), list.text(), list.text()))
	}
	if err := reply.end(); err != nil {
		return Fetch{}, err
	}
	r.learn(lanes, big)
	if mix != r.mix {
		r.mix, r.selectors, f.Remixed = mix, listedSelectors(selectors), true
	}
	if !f.Dry && len(f.Entries) > 0 {
		f.Floor = f.Entries[len(f.Entries)-1].Lane
	}
	return f, r.confirm(ctx, f)
}

// learn notes the mailbox's lanes and the size to assume of an entry.
func (r *reader) learn(list string, big int64) {
	if list != r.list {
		r.list, r.keys = list, nil
		r.lanes = slices.DeleteFunc(strings.Fields(list), func(lane string) bool { return lane == chosenLane })
		for _, lane := range r.lanes {
			r.keys = append(r.keys, r.member.key()+":"+lane)
		}
	}
	r.big = big
}

func (r *reader) Lanes() []string { return r.lanes }

func (r *reader) Selectors() []string { return r.selectors }

func (r *reader) Read(ctx context.Context, n int, floor string, into []Entry) (Fetch, error) {
	wanted := n
	n = r.fits(n)
	keys := r.keys
	if i := slices.Index(r.lanes, floor); i >= 0 {
		keys = keys[:i+1]
	}
	pipe := r.node.Pipeline()
	read := r.readGroup(ctx, n, floor == "", keys)
	_ = pipe.Process(ctx, read)
	state := pipe.HMGet(ctx, r.member.key(), "lanes", "big", "due", "gate", "mix", "timer")
	_, _ = pipe.Exec(ctx) // each command keeps its error
	streams, err := r.received(read)
	if err := errors.Join(r.readError(ctx, err), r.readError(ctx, state.Err())); err != nil {
		return Fetch{}, err
	}
	fields := r.scratch.open("HMGET", state.Val())
	lanes, big, due, gate, mix := fields.field(), fields.field(), fields.field(), fields.field(), fields.field()
	timer := fields.field()
	if err := fields.end(); err != nil {
		return Fetch{}, err
	}
	r.learn(lanes, number(big))
	f := Fetch{Entries: into, Due: Sooner(number(due), number(timer)), Gate: Gate(gate)}
	if mix != r.mix && f.Gate == Open {
		f.Gate = Limited // some of the entries may be for other consumers
	}
	if len(r.lanes) == 0 {
		return Fetch{}, ErrGone
	}
	if err := r.readEntries(&f, streams, n); err != nil {
		return Fetch{}, err
	}
	f.Dry = f.Floor == ""
	f.Cramped = !f.Dry && n < min(wanted, crampedRead) && len(streams.rest) < fetchBytes/crampedRead
	return f, r.confirm(ctx, f)
}

func (r *reader) Await(ctx context.Context) (bool, error) {
	read := r.readGroup(ctx, 1, true, nil)
	_ = r.node.Process(ctx, read)
	streams, err := r.received(read)
	if err != nil {
		return false, r.readError(ctx, err)
	}
	var f Fetch
	err = r.readEntries(&f, streams, 1)
	return f.Rang, err
}

// readGroup builds an XREADGROUP whose first stream is the member's bell. A member
// that was expelled has no bell, so its read fails before it leases anything.
func (r *reader) readGroup(ctx context.Context, n int, block bool, keys []string) *redis.RawWriteToCmd {
	args := append(make([]any, 0, 11+2*len(keys)), "XREADGROUP", "GROUP", group, &r.member.Name, "COUNT", n)
	if block {
		args = append(args, "BLOCK", blockFor.Milliseconds())
	}
	args = append(args, "STREAMS", &r.bell)
	for i := range keys {
		args = append(args, &keys[i])
	}
	for range len(keys) + 1 {
		args = append(args, ">")
	}
	return redis.NewRawWriteToCmd(ctx, &r.raw, args...)
}

func (r *reader) Scan(ctx context.Context, cursors map[string]string) ([]Entry, int, error) {
	page, lanes := r.fits(500), slices.Collect(maps.Keys(cursors))
	args := []any{"XREAD", "COUNT", page, "STREAMS"}
	for _, lane := range lanes {
		args = append(args, r.member.key()+":"+lane)
	}
	for _, lane := range lanes {
		args = append(args, cursors[lane])
	}
	read := redis.NewRawWriteToCmd(ctx, &r.raw, args...)
	_ = r.node.Process(ctx, read)
	streams, err := r.received(read)
	if err != nil {
		return nil, page, r.readError(ctx, err)
	}
	var f Fetch
	err = r.readEntries(&f, streams, page)
	return f.Entries, page, err
}

func (r *reader) fits(n int) int { return max(1, min(n, int(fetchBytes/(r.big+1)))) }

// received returns what a read has written to r.raw, or its failure.
func (r *reader) received(read *redis.RawWriteToCmd) (streamReply, error) {
	reply := streamReply{rest: r.raw.String()}
	r.raw.Reset()
	if r.raw.Cap() > keptBytes && r.raw.Cap() > 4*len(reply.rest) {
		r.raw = bytes.Buffer{}
	}
	return reply, cmp.Or(read.Err(), reply.refusal())
}

// readEntries sets f's Entries, Floor and Rang.
func (r *reader) readEntries(f *Fetch, reply streamReply, count int) error {
	reply.streams(func(key string, entries int) {
		if key == r.bell {
			f.Rang = entries > 0
			for range entries {
				reply.entry()
			}
			return
		}
		lane := key[strings.LastIndexByte(key, ':')+1:]
		if i := slices.Index(r.lanes, lane); i >= 0 {
			lane = r.lanes[i] // this one keeps no reply in memory
		}
		if entries >= count && (f.Floor == "" || slices.Index(r.lanes, lane) < slices.Index(r.lanes, f.Floor)) {
			f.Floor = lane
		}
		f.Entries = slices.Grow(f.Entries, entries)
		for range entries {
			id, data, marks := reply.entry()
			f.Entries = append(f.Entries, newEntry(lane, id, data, marks))
		}
	})
	return reply.end()
}

func (r *reader) readError(ctx context.Context, err error) error {
	switch {
	case err == nil || errors.Is(err, redis.Nil):
		return nil
	case redis.HasErrorPrefix(err, "NOGROUP"), isReply(err) && strings.Contains(err.Error(), "no longer exists"):
		return ErrGone
	default:
		return r.transport.failure(ctx, err, false)
	}
}

// confirm makes a fetch count only once it is replicated. Otherwise a handler
// could act on a message that a failover then undoes.
func (r *reader) confirm(ctx context.Context, f Fetch) error {
	if r.transport.replicas == 0 || len(f.Entries) == 0 {
		return nil
	}
	return r.readError(ctx, r.transport.awaitReplicas(ctx, r.node.Pipeline(), r.bell))
}

// dialOnce is a hook that lets a client connect a single time.
type dialOnce struct{ used atomic.Bool }

func (d *dialOnce) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		if d.used.Swap(true) {
			return nil, errors.New("the connection was lost")
		}
		return next(ctx, network, addr)
	}
}

func (*dialOnce) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (*dialOnce) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}
