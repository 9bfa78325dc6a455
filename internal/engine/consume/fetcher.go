package consume

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"time"

	"github.com/eilbote/eilbote/internal/engine/catalog"
	"github.com/eilbote/eilbote/internal/engine/scan"
	"github.com/eilbote/eilbote/internal/store"
)

const (
	mostPerRead = 512
	// mostPerGlance bounds the scripted fetch that comes before direct reads. Its main
	// purpose is to find out which lanes to read.
	mostPerGlance = 32
	// slowPoll is after how many waits without a bell the fetcher looks at the lanes anyway.
	slowPoll = 5
	// standDownAfter is how long a fetcher that others rely on may be without demand.
	standDownAfter = 10 * time.Millisecond
)

// A fetcher is the fetch loop of one member. Normally a script takes exactly as many
// entries as are wanted, in order and within the limits. For fast handlers it reads the
// lanes directly with XREADGROUP, which is cheaper.
type fetcher struct {
	owner  *partitionReader
	member *member
	scan   *scan.Scan // if the consumer takes only some messages

	entries []store.Entry // empty; reused by each direct read

	gate     store.Gate
	floor    string        // the most urgent lane that is known to have a backlog
	caughtUp bool          // no lane has one
	armed    bool          // the bell will ring when there may be more
	wait     time.Duration // until the rate allows the next message
	cramped  bool          // see store.Fetch
	silences int           // waits in a row in which the bell did not ring
	reliedOn bool          // other members may be left asleep because this one waits
	mayBlock bool          // in a direct read
	spare    bool          // enough others block in direct reads, so it waits for the bell
}

// A step is what a fetcher does next.
type step struct {
	kind  int
	count int
	poll  int
}

const (
	stepTake      = iota // by script, with the count reserved
	stepGlance           // the same, but direct reads are to follow
	stepRead             // directly
	stepAwait            // for the bell
	stepSleep            // for the rate
	stepStandDown        // so that another member is woken in its place
)

func (x *fetcher) run() error {
	// Stopping rings the bell rather than ending this context, so that no reply
	// with leased entries in it is lost.
	ctx := x.owner.consumer.catalog.Tasks.Context()
	if err := x.standDown(ctx); err != nil {
		return err
	}
	x.rescan()
	for {
		s, err := x.plan()
		if x.reliedOn && errors.Is(err, catalog.ErrClosed) {
			_ = x.standDown(ctx) // leaving does the same, but only after the handlers have ended
		}
		if err != nil {
			return err
		}
		if err := x.do(ctx, s); err != nil {
			return err
		}
		x.owner.succeed()
	}
}

// standDown takes nothing, which brings the fetcher up to date and ends its wait for the bell.
func (x *fetcher) standDown(ctx context.Context) error {
	fetch, err := x.member.reader.Take(ctx, 0, false)
	if err != nil {
		return err
	}
	if fetch.Remixed {
		x.rescan()
	}
	x.floor, x.caughtUp, x.armed, x.wait = "", false, false, 0
	x.reliedOn, x.mayBlock, x.spare = false, false, false
	x.conclude(&fetch, 0)
	return nil
}

// rescan starts over with the selectors that are in force. Entries that were left
// to a consumer which has gone are then looked at again.
func (x *fetcher) rescan() {
	reader := x.member.reader
	x.scan = nil
	if wants := x.owner.consumer.filter(x.member.partition.Topic, reader.Selectors()); wants != nil {
		x.scan = scan.New(wants, reader)
	}
}

// plan waits for demand, and for this partition reader's turn to meet it.
func (x *fetcher) plan() (step, error) {
	r, c := x.owner, x.owner.consumer
	c.mu.Lock()
	defer c.mu.Unlock()
	r.blocked, r.expecting = false, false
	c.turns = append(c.turns, r)
	defer func() {
		c.turns = slices.DeleteFunc(c.turns, func(other *partitionReader) bool { return other == r })
		if len(c.turns) > 0 {
			c.changed.Broadcast()
		}
	}()
	var idleSince time.Time
	for {
		if c.fetching.Err() != nil {
			return step{}, catalog.ErrClosed
		}
		if x.member.ctx.Err() != nil {
			return step{}, catalog.ErrLeaseLost
		}
		if c.turns[0] == r && c.demand() > 0 {
			break
		}
		if r.health.Get() != nil {
			c.mu.Unlock()
			r.succeed() // with nothing to fetch, having joined is proof enough
			c.mu.Lock()
			continue
		}
		if x.reliedOn && idleSince.IsZero() {
			idleSince = time.Now()
			time.AfterFunc(standDownAfter, c.notify)
		}
		if x.reliedOn && (time.Since(idleSince) >= standDownAfter || (x.isWoken() && c.demand() <= 0)) {
			return step{kind: stepStandDown}, nil
		}
		c.changed.Wait()
	}
	s := step{kind: stepTake, count: min(c.demand(), mostPerRead), poll: c.polls}
	direct := c.ahead() > 0 && x.gate == store.Open && x.scan == nil
	switch {
	case r.polled < c.polls && (x.armed || x.wait > 0): // a Poll wants a fresh look
	case direct && x.cramped:
		s.kind = stepGlance
	case direct && (x.floor != "" || (x.caughtUp && x.mayBlock)):
		s.kind, s.count, r.blocked = stepRead, max(1, min(c.demand()/len(c.readers), mostPerRead)), x.floor == ""
		r.expecting = !r.blocked
		return s, nil
	case direct && !x.spare:
		s.kind, s.count = stepGlance, min(s.count, mostPerGlance)
	case x.wait > 0:
		return step{kind: stepSleep}, nil
	case x.armed, direct:
		r.blocked = true
		return step{kind: stepAwait}, nil
	}
	c.reserved, r.expecting = c.reserved+s.count, true
	return s, nil
}

// isWoken reports whether the wait that its last take began has ended.
func (x *fetcher) isWoken() bool { return !x.armed && !x.spare && !x.mayBlock && x.wait == 0 }

func (x *fetcher) do(ctx context.Context, s step) error {
	switch s.kind {
	case stepSleep:
		x.owner.nudge.Wait(x.owner.consumer.fetching, min(x.wait, time.Second)) // the rate may change
		x.wait = 0
		return nil
	case stepAwait:
		rang, err := x.member.reader.Await(ctx)
		x.silences++
		if rang || x.silences >= slowPoll {
			x.armed, x.spare, x.caughtUp, x.silences = false, false, false, 0
		}
		return err
	case stepStandDown:
		return x.standDown(ctx)
	case stepRead:
		return x.read(ctx, s)
	default:
		return x.take(ctx, s)
	}
}

func (x *fetcher) read(ctx context.Context, s step) error {
	reader := x.member.reader
	lanes := reader.Lanes()
	readAll := x.floor == "" || x.floor == lanes[len(lanes)-1]
	fetch, err := reader.Read(ctx, s.count, x.floor, x.entries)
	if err != nil {
		return err
	}
	x.floor, x.caughtUp, x.armed, x.wait = fetch.Floor, fetch.Dry && readAll, false, 0
	x.cramped = fetch.Cramped
	if fetch.Rang {
		x.floor, x.caughtUp = "", false // only a script clears the bell
	}
	x.conclude(&fetch, 0)
	clear(fetch.Entries)
	x.entries = fetch.Entries[:0]
	if x.caughtUp && len(fetch.Entries) > 0 {
		runtime.Gosched() // the handler is more urgent than the next wait
	}
	return nil
}

func (x *fetcher) take(ctx context.Context, s step) error {
	var fetch store.Fetch
	var err error
	if x.scan != nil {
		fetch, err = x.scan.Take(ctx, s.count)
	} else {
		fetch, err = x.member.reader.Take(ctx, s.count, s.kind == stepTake)
	}
	if err != nil {
		fetch = store.Fetch{Gate: x.gate}
	}
	if fetch.Remixed {
		x.rescan()
	}
	x.floor, x.caughtUp, x.wait, x.reliedOn = fetch.Floor, fetch.Dry, fetch.Wait, fetch.ReliedOn
	x.cramped = false
	x.armed = fetch.Dry && fetch.Wait == 0 && s.kind == stepTake
	x.mayBlock, x.spare = fetch.MayBlock, fetch.Dry && !fetch.MayBlock && s.kind == stepGlance
	x.conclude(&fetch, s.count)
	if fetch.Dry {
		c := x.owner.consumer
		c.mu.Lock()
		x.owner.polled = s.poll
		c.changed.Broadcast()
		c.mu.Unlock()
	}
	return err
}

func (x *fetcher) conclude(fetch *store.Fetch, reserved int) {
	x.gate = fetch.Gate
	x.member.maintainer.ExpectIn(x.member.Subscription, fetch.Due)
	x.owner.consumer.accept(x.member, fetch, reserved)
}
