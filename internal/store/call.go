package store

import (
	"strconv"
	"strings"
)

// A Unit is work that Commit applies whole or not at all.
type Unit struct {
	Home     Shard  // holds the unit's marker and the outbox of its forwarded messages
	Chain    int    // once a unit of a chain is refused, so are the later ones; 0 is no chain
	Deadline int64  // past it the unit is refused; 0 is none
	Marker   string // a unit whose marker exists has been applied before
	Forced   bool   // goes past maxmemory
	Bounded  bool   // is refused rather than added to a long outbox
}

// A Settle ends an entry, or returns it to its mailbox.
type Settle struct {
	Mailbox Mailbox
	Member  string // under whose name the entry must be pending; empty: under none
	Entry   *Entry
	Dropped string // the counter to raise, if any
	Return  int64  // when the entry comes back: 0 never, AtOnce, or a time
	Marks   Marks  // the entry's marks if it comes back
	// Holder, from HolderOf, keeps the entry's group from going on after it.
	Holder string
	// Result is what a journal records. It is sent only with Journaled. Without that, a call for
	// a mailbox that has a journal comes back with the mailbox among Outcome.Journaled.
	Result    Result
	Journaled bool

	size int // the call points at it, which saves an allocation
}

// AtOnce is the Return of an entry that does not wait.
const AtOnce = 1

// A Put stores a message.
type Put struct {
	Shard         Shard // empty: only the outbox can take it
	Version       string
	Subscriptions []string // that get a copy; a queue has one, whose name is empty
	Target        string   // its name in the outbox; empty: it may not go there
	Data          []byte
	Marks         Marks
	Due           int64
	DedupeKey     string
	DedupeFrom    int64        // when the window opens
	DedupeWindow  int64        // in milliseconds
	Timer         *TimerChange // if set, the message enters no mailbox yet
	Item          Item         // what it is in a journal
}

// window is the operand that lua/lib/dedupe.lua reads.
func (p *Put) window() string {
	if p.DedupeKey == "" {
		return ""
	}
	return strconv.FormatInt(p.DedupeFrom, 10) + " " + strconv.FormatInt(p.DedupeWindow, 10)
}

// A Call is a batch of units under construction. What units have in common is sent
// once, as a definition, so that a plain send costs one argument and an
// acknowledgement two. lua/lib/call.lua reads the result. The zero value is ready.
type Call struct {
	Units, Copies, Bytes int
	Advance              *Advance // nil unless the units come from a source

	count    int // of definitions
	defs     []any
	operands []any
	command  []any
	shards   memo[Shard]
	units    memo[Unit]
	holds    memo[holdKey]
	plans    memo[planKey]
	firings  memo[Shard]
	shapes   map[string]any
	shape    []byte
	starts   []int // of each unit in operands
}

// A definition is one that the call has. Shapes refer to it by its number.
type definition struct {
	number    string
	low, high string // of a hold, whose arguments point at them
}

type holdKey struct {
	mailbox               Mailbox
	lane, member, dropped string
	rich, stopsGroup      bool
	result, actor         string
	journaled             bool
}

type planKey struct {
	shard                 Shard
	subscriptions, target string
	priority              int
	rich                  bool
	timer                 TimerAction
	item                  Item
}

// A memo finds the definition for a key. It tries the last key first, because
// consecutive units nearly always share it.
type memo[K comparable] struct {
	all     map[K]*definition
	lastKey K
	last    *definition
}

func (m *memo[K]) find(c *Call, key K, define func(d *definition) (kind, layout any)) *definition {
	if m.last != nil && m.lastKey == key {
		return m.last
	}
	d := m.all[key]
	if d == nil {
		c.count++
		d = &definition{number: strconv.Itoa(c.count)}
		kind, layout := define(d)
		c.defs = appendFields(append(c.defs, kind), layout)
		if m.all == nil {
			m.all = map[K]*definition{}
		}
		m.all[key] = d
	}
	m.lastKey, m.last = key, d
	return d
}

func (m *memo[K]) reset() {
	clear(m.all)
	m.last = nil
}

// Reset empties the call and keeps its memory.
func (c *Call) Reset() {
	clear(c.defs)
	clear(c.operands)
	clear(c.shapes)
	c.Units, c.Copies, c.Bytes, c.count, c.Advance = 0, 0, 0, 0, nil
	c.defs, c.operands, c.starts = c.defs[:0], c.operands[:0], c.starts[:0]
	clear(c.command)
	c.shards.reset()
	c.units.reset()
	c.holds.reset()
	c.plans.reset()
	c.firings.reset()
}

// Begin starts a unit. Settle, Put and Fire add to it, and End ends it.
func (c *Call) Begin(u Unit) {
	marker := u.Marker
	u.Marker = flag(marker != "") // units that differ only in their marker share a definition
	d := c.units.find(c, u, func(*definition) (any, any) {
		return "unit", unitDefinition{
			Home: string(u.Home), Chain: u.Chain, Deadline: u.Deadline, Marked: marker != "", Forced: u.Forced, Bounded: u.Bounded,
		}
	})
	c.shape = append(c.shape[:0], d.number...)
	c.starts = append(c.starts, len(c.operands))
	c.operands = append(c.operands, nil)
	if marker != "" {
		c.operands = append(c.operands, marker)
	}
}

// Settle adds the end of an entry to the unit. It must stay as it is until the call is made.
func (c *Call) Settle(s *Settle) {
	e, marks := s.Entry, s.Entry.Marks
	if s.Return != 0 {
		marks = s.Marks
	}
	key := holdKey{s.Mailbox, e.Lane, s.Member, s.Dropped, !marks.isPlain(), s.Holder != "" && marks.Group != "", s.Result.Name, s.Result.Actor, s.Journaled}
	d := c.holds.find(c, key, func(d *definition) (any, any) {
		return "hold", holdDefinition{
			Base: string(s.Mailbox.Shard), Subscription: s.Mailbox.Subscription, Lane: e.Lane, Member: s.Member,
			Dropped: s.Dropped, Rich: key.rich, Low: &d.low, High: &d.high, StopsGroup: key.stopsGroup, Note: s.note(),
		}
	})
	if d.low == "" || compareIDs(e.ID, d.low) < 0 {
		d.low = e.ID
	}
	if d.high == "" || compareIDs(e.ID, d.high) > 0 {
		d.high = e.ID
	}
	c.shape = append(append(c.shape, ' '), d.number...)
	s.size = len(e.Data)
	c.operands = append(c.operands, &e.ID, &s.size)
	if key.rich {
		c.operands = append(c.operands, marks.encode(), &s.Return)
	}
	if key.stopsGroup {
		c.operands = append(c.operands, s.Holder)
	}
	if s.Journaled && s.Result.Name != "" {
		c.operands = append(c.operands, s.Result.encode(e.Data))
		c.Bytes += len(s.Result.Error)
	}
	if s.Return != 0 {
		c.Copies += 3 // it is read and written again
		c.Bytes += len(e.Data)
	}
}

// Put adds a message to the unit. It must stay as it is until the call is made.
func (c *Call) Put(p *Put) {
	rich := !p.Marks.isPlain() || p.Due != 0 || p.DedupeKey != "" || p.Timer != nil
	shard := "0"
	if p.Shard != "" {
		shard = c.shards.find(c, p.Shard, func(*definition) (any, any) {
			return "shard", shardDefinition{Base: string(p.Shard), Version: p.Version}
		}).number
	}
	key := planKey{p.Shard, strings.Join(p.Subscriptions, " "), p.Target, p.Marks.Priority, rich, "", p.Item}
	if p.Timer != nil {
		key.timer = p.Timer.Action
	}
	d := c.plans.find(c, key, func(*definition) (any, any) {
		return "plan", planDefinition{
			ShardNumber: shard, Lane: p.Marks.Priority, Target: p.Target, Rich: rich, Timer: string(key.timer), Item: p.item(),
			Copies: len(p.Subscriptions), Subscriptions: p.Subscriptions,
		}
	})
	c.shape = append(append(c.shape, ' '), d.number...)
	c.operands = append(c.operands, raw{&p.Data})
	if rich {
		c.operands = append(c.operands, p.Marks.encode(), p.Due, p.DedupeKey, p.window())
	}
	copies := max(1, len(p.Subscriptions))
	c.Copies += copies
	c.Bytes += copies * len(p.Data)
	if t := p.Timer; t != nil {
		c.operands = append(c.operands, t.Name, t.Token, t.Sent, t.MaxDelay, t.Schedule.encode())
		c.Copies += TimerCopies
	}
}

// TimerCopies is what the change of a timer costs Redis, beyond one copy of a message.
const TimerCopies = 4

// Fire adds the firing of a timer to the unit. It comes after the unit's Put.
func (c *Call) Fire(f *Firing) {
	d := c.firings.find(c, f.Shard, func(*definition) (any, any) { return "firing", firingDefinition{Base: string(f.Shard)} })
	c.shape = append(append(c.shape, ' '), d.number...)
	c.operands = append(c.operands, f.Timer.Name, f.Timer.version, f.Next, f.Tick, f.Skipped, f.TickGroup)
	c.Copies += 2 * TimerCopies
}

// End ends the unit.
func (c *Call) End() {
	shape, ok := c.shapes[string(c.shape)]
	if !ok {
		if c.shapes == nil {
			c.shapes = map[string]any{}
		}
		shape = string(c.shape)
		c.shapes[string(c.shape)] = shape
	}
	c.operands[c.starts[c.Units]] = shape
	c.Units++
}

// raw passes bytes to go-redis without the allocation that boxing a slice takes.
type raw struct{ bytes *[]byte }

func (r raw) MarshalBinary() ([]byte, error) { return *r.bytes, nil }

// encode returns the call's EVALSHA. If all units have one shape, it is sent once.
func (c *Call) encode(from Sender, deadline int64) []any {
	args := commitArgs{Sequence: from.Sequence, Deadline: deadline, Shape: "", Definitions: c.count}
	uniform := len(c.shapes) == 1 && len(c.operands) > c.Units
	if uniform {
		args.Shape = c.operands[0]
	}
	c.command = append(c.command[:0], "EVALSHA", commitScript.sha(), 2, string(from.Shard)+":sender:"+from.Name, from.Shard.guard())
	c.command = append(appendFields(c.command, args), c.defs...)
	for i, start := range c.starts {
		end := len(c.operands)
		if i+1 < len(c.starts) {
			end = c.starts[i+1]
		}
		if uniform {
			start++
		}
		c.command = append(c.command, c.operands[start:end]...)
	}
	return c.command
}
