package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eilbote/eilbote/test/internal/chaos/check"
	"github.com/eilbote/eilbote/test/internal/chaos/protocol"
)

const (
	// A lane has one send under way, and every other lane is a group. A burst puts several of a group in flight.
	lanes, burst = 512, 4
	// The rate spreads the messages over the faults, at so many seconds for each.
	secondsPerFault, leastRate = 2, 200
	// Sends start in pulses, so that they share commits.
	pulsesPerSecond = 10
	// backlogSeconds is how far the sources may get ahead of a slow machine.
	backlogSeconds = 8
	// A run of several times so many messages has as many times fewer of those that cost most.
	fullMixMessages = 200_000
)

// traffic is what has been sent, and how much of it has arrived.
type traffic struct {
	numbered, accepted, finished atomic.Int64
	wanted                       atomic.Int64 // how many must be accepted before the next fault
	progressed                   atomic.Int64 // when finished last rose, in Unix nanoseconds

	mu    sync.Mutex
	sends []check.Send
	marks []mark // one for each rise of finished
}

// A mark says that so many messages had finished before the order with this number was made.
type mark struct{ finished, number int64 }

// firstAmongLast returns a number from which on each order was among the last n at every stage, however
// far it overtook others.
func (t *traffic) firstAmongLast(n int64) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, m := range t.marks {
		if t.finished.Load()-m.finished <= n {
			return int(m.number)
		}
	}
	return 0
}

// inFlight is a little too low, because sends of unknown fate finish too.
func (t *traffic) inFlight() int64 { return t.accepted.Load() - t.finished.Load() }

func (t *traffic) lastProgress() time.Time { return time.Unix(0, t.progressed.Load()) }

func (r *run) rate() int64 {
	return int64(max(leastRate, r.Messages/(secondsPerFault*max(1, r.Faults))))
}

// watch keeps the count of finished messages up to date.
func (r *run) watch(ctx context.Context) {
	r.progressed.Store(time.Now().UnixNano())
	for sleep(ctx, pollInterval) {
		if n, err := r.databases.finished(ctx); err == nil && r.finished.Swap(n) != n {
			r.progressed.Store(time.Now().UnixNano())
			r.mu.Lock()
			r.marks = append(r.marks, mark{finished: n, number: r.numbered.Load() + 1})
			r.mu.Unlock()
		}
	}
}

// startTraffic sends until the returned function is called, which waits for the last verdicts.
func (r *run) startTraffic(ctx context.Context) (stop func()) {
	sending, cancel := context.WithCancel(ctx)
	turns := make(chan struct{}, lanes/burst)
	var wg sync.WaitGroup
	wg.Go(func() {
		defer close(turns)
		tick := time.NewTicker(time.Second / pulsesPerSecond)
		defer tick.Stop()
		for ; sending.Err() == nil; <-tick.C {
			bursts := r.rate() / (burst * pulsesPerSecond)
			if r.accepted.Load() < r.wanted.Load() {
				bursts *= 3 // a fault is waiting
			}
			for ; bursts > 0 && r.inFlight() < backlogSeconds*r.rate() && len(turns) < cap(turns); bursts-- {
				turns <- struct{}{}
			}
		}
	})
	for lane := range lanes {
		wg.Go(func() {
			for range turns {
				for range burst {
					r.sendNext(ctx, lane)
				}
			}
		})
	}
	return func() {
		cancel()
		wg.Wait()
	}
}

func (r *run) sendNext(ctx context.Context, lane int) {
	source := r.workers[role{protocol.Source, lane%4 < 2}].current.Load()
	if source.doomed.Load() {
		return
	}
	o := r.newOrder(int(r.numbered.Add(1)), lane)
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errImpatient)
	defer cancel()
	verdict := source.send(ctx, o)
	if verdict == check.Accepted {
		r.accepted.Add(1)
	} else if ctx.Err() != nil {
		r.abort(fmt.Errorf("wait for the send of order %d to return: %w", o.Number, context.Cause(ctx)))
	}
	send := check.Send{Number: o.Number, Verdict: verdict, Stages: o.Stages(), Paths: o.Paths()}
	if !o.Rejected { // the dead queue has no order
		send.Group = o.Group
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sends = append(r.sends, send)
}

func (c *Config) newOrder(number, lane int) protocol.Order {
	random := rand.New(rand.NewPCG(c.Seed, uint64(number)))
	costlyOneIn := func(n int) bool { return random.IntN(n*max(1, c.Messages/fullMixMessages)) == 0 }
	o := protocol.Order{Number: number, Priority: 3 + random.IntN(3), Receipt: costlyOneIn(20)}
	if random.IntN(8) == 0 {
		o.Patience = 500 * time.Millisecond
	}
	if costlyOneIn(30) {
		o.FailsAt = services[1+random.IntN(len(services)-1)]
	}
	if costlyOneIn(500) {
		o.Rejected = true
	}
	// A delayed message would join its group out of turn.
	if lane%2 == 0 {
		o.Group = fmt.Sprint("lane-", lane)
	} else if random.IntN(5) == 0 {
		o.Delay = time.Duration(1+random.IntN(500)) * time.Millisecond
	}
	// Timers have no order, so the orders of a group get none.
	if o.Group == "" && !o.Rejected && costlyOneIn(12) {
		o.TimersBy, o.TimesOut = []protocol.Service{protocol.Router, protocol.Ledger}[random.IntN(2)], random.IntN(2) == 0
	}
	// Nor do they get a saga. Neither does a run that aims at one service, whose few faults a saga's step might catch.
	if o.Group == "" && !o.Rejected && c.service == "" && costlyOneIn(25) {
		o.Saga = protocol.Fates[random.IntN(len(protocol.Fates))]
	}
	return o
}
