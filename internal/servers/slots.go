package servers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// MigrateSlot moves a hash slot to the next shard, one key at a time, so that clients meet ASK and TRYAGAIN.
// It must not overlap with a failover.
//
// Redis 7 does not replicate CLUSTER SETSLOT, and a replica that takes over before it has heard of the move
// does not serve the slot. So MigrateSlot returns only once all nodes agree. It also waits for that first, or
// the new owner might take an epoch that is not the highest.
func (c *Cluster) MigrateSlot(ctx context.Context, slot int) error {
	if err := c.AwaitAgreement(ctx); err != nil {
		return err
	}
	from, err := c.SlotMaster(ctx, slot)
	if err != nil {
		return err
	}
	masters := c.masters(ctx)
	if len(masters) != shards {
		return fmt.Errorf("%d of %d masters answer", len(masters), shards)
	}
	to := masters[(slices.Index(masters, from)+1)%shards]
	setSlot := func(on *Redis, state string, other *Redis) error {
		return await(ctx, "the slot's state to be "+state, func(ctx context.Context) error { return c.setSlot(ctx, on, slot, state, other) })
	}
	if err := setSlot(to, "importing", from); err != nil {
		return err
	}
	if err := setSlot(from, "migrating", to); err != nil {
		return err
	}
	if err := moveKeys(ctx, slot, from, to); err != nil {
		return err
	}
	if err := setSlot(to, "node", to); err != nil {
		return err
	}
	if err := setSlot(from, "node", to); err != nil {
		return err
	}
	return c.AwaitAgreement(ctx)
}

func (c *Cluster) masters(ctx context.Context) []*Redis {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(r *Redis) bool { return r.isMaster(ctx) != nil })
}

func (c *Cluster) setSlot(ctx context.Context, on *Redis, slot int, state string, other *Redis) error {
	return on.Do(ctx, "cluster", "setslot", slot, state, c.ids[other]).Err()
}

func moveKeys(ctx context.Context, slot int, from, to *Redis) error {
	for {
		keys, err := from.Do(ctx, "cluster", "getkeysinslot", slot, 100).StringSlice()
		if err != nil || len(keys) == 0 {
			return err
		}
		for _, key := range keys {
			migrate := []any{"migrate", loopback, to.port.String(), key, 0, adminTimeout.Milliseconds(), "replace"}
			if to.password != "" {
				migrate = append(migrate, "auth", to.password)
			}
			// On a loaded machine a node may time out or say CLUSTERDOWN, and giving up would leave the slot split.
			err = await(ctx, "the key "+key+" to move", func(ctx context.Context) error { return from.Do(ctx, migrate...).Err() })
			if err != nil {
				return err
			}
		}
	}
}

// A clusterView is what one node believes.
type clusterView struct {
	owners [slots]string     // the ID of each slot's master
	open   []int             // the slots that it imports or migrates
	epochs map[string]string // of the masters, by ID
	roles  map[string]string // by ID: the ID of a replica's master, or "-"
}

// parseClusterNodes reads a reply to CLUSTER NODES.
func parseClusterNodes(reply string) (*clusterView, error) {
	v := &clusterView{epochs: map[string]string{}, roles: map[string]string{}}
	for line := range strings.Lines(reply) {
		fields := strings.Fields(line)
		if len(fields) < 8 {
			return nil, fmt.Errorf("CLUSTER NODES has the line %q", line)
		}
		id, master, epoch := fields[0], fields[3], fields[6]
		v.roles[id] = master
		if master == "-" {
			v.epochs[id] = epoch
		}
		for _, span := range fields[8:] { // "7", "7-9", "[7->-id]" or "[7-<-id]"
			span, isOpen := strings.CutPrefix(span, "[")
			start, end, isRange := strings.Cut(span, "-")
			if isOpen || !isRange {
				end = start
			}
			first, firstErr := strconv.Atoi(start)
			last, lastErr := strconv.Atoi(end)
			switch {
			case firstErr != nil || lastErr != nil || last >= slots:
				return nil, fmt.Errorf("CLUSTER NODES has the slots %q", span)
			case isOpen:
				v.open = append(v.open, first)
			default:
				for slot := first; slot <= last; slot++ {
					v.owners[slot] = id
				}
			}
		}
	}
	return v, nil
}

func (c *Cluster) views(ctx context.Context) ([]*clusterView, error) {
	views := make([]*clusterView, len(c.Nodes))
	for i, node := range c.Nodes {
		reply, err := node.Do(ctx, "cluster", "nodes").Text()
		if err == nil {
			views[i], err = parseClusterNodes(reply)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", node.Addr(), err)
		}
	}
	return views, nil
}

// disputedSlots returns those that are open, or lack the same owner in all views.
func disputedSlots(views []*clusterView) (disputed []int) {
	for slot, owner := range &views[0].owners {
		if owner == "" || slices.ContainsFunc(views, func(v *clusterView) bool { return v.owners[slot] != owner || slices.Contains(v.open, slot) }) {
			disputed = append(disputed, slot)
		}
	}
	return disputed
}

// AwaitAgreement waits until all nodes, replicas included, agree on each node's role, on each slot's
// master and on that master's epoch, no two masters have the same epoch, and no slot is being moved.
func (c *Cluster) AwaitAgreement(ctx context.Context) error {
	var last error // from before ctx ended
	return await(ctx, "all nodes to agree", func(ctx context.Context) error {
		err := c.agreement(ctx)
		if ctx.Err() == nil || err == nil || last == nil {
			last = err
		}
		return last
	})
}

func (c *Cluster) agreement(ctx context.Context) error {
	views, err := c.views(ctx)
	if err != nil {
		return err
	}
	if disputed := disputedSlots(views); len(disputed) > 0 {
		return fmt.Errorf("%d slots are open or in dispute, first %d", len(disputed), disputed[0])
	}
	for i, v := range views {
		if !maps.Equal(v.roles, views[0].roles) || !maps.Equal(v.epochs, views[0].epochs) {
			return fmt.Errorf("%s and %s differ on roles or epochs", c.Nodes[0].Addr(), c.Nodes[i].Addr())
		}
	}
	if epochs := slices.Sorted(maps.Values(views[0].epochs)); len(slices.Compact(epochs)) < len(views[0].epochs) {
		return errors.New("two masters have the same epoch")
	}
	return nil
}

// Repair does what an operator does with slots that are open or in dispute: it finishes their moves, and gives
// each to the master that has its keys. It returns those slots, once all nodes agree.
func (c *Cluster) Repair(ctx context.Context) (repaired []int, err error) {
	err = await(ctx, "the slots to be repaired", func(ctx context.Context) error {
		views, err := c.views(ctx)
		if err != nil {
			return err
		}
		masters := c.masters(ctx)
		if len(masters) != shards {
			return fmt.Errorf("%d of %d masters answer", len(masters), shards)
		}
		for _, slot := range disputedSlots(views) {
			if err := c.repairSlot(ctx, slot, masters, views); err != nil {
				return fmt.Errorf("slot %d: %w", slot, err)
			}
			repaired = append(repaired, slot)
		}
		return nil
	})
	if err != nil {
		return repaired, err
	}
	return repaired, c.AwaitAgreement(ctx)
}

func (c *Cluster) repairSlot(ctx context.Context, slot int, masters []*Redis, views []*clusterView) error {
	keys := map[*Redis]int{}
	for _, m := range masters {
		n, err := m.Do(ctx, "cluster", "countkeysinslot", slot).Int()
		if err != nil {
			return err
		}
		keys[m] = n
	}
	claims := func(m *Redis) bool { return views[slices.Index(c.Nodes, m)].owners[slot] == c.ids[m] }
	rank := func(m *Redis) int {
		switch {
		case keys[m] > 0 && !claims(m):
			return 3 // it was importing the slot
		case keys[m] > 0:
			return 2
		case claims(m):
			return 1
		default:
			return 0
		}
	}
	owner := slices.MaxFunc(masters, func(a, b *Redis) int { return rank(a) - rank(b) })
	others := slices.DeleteFunc(slices.Clone(masters), func(m *Redis) bool { return m == owner })
	// The keys move first, because a master deletes those of a slot that it loses.
	for _, m := range others {
		if keys[m] == 0 {
			continue
		}
		state := "importing" // MIGRATE needs the slot to be open, and only its owner may call it migrating
		if claims(m) {
			state = "migrating"
		}
		var err error
		if !claims(owner) {
			err = c.setSlot(ctx, owner, slot, "importing", m)
		}
		if err := errors.Join(err, c.setSlot(ctx, m, slot, state, owner)); err != nil {
			return err
		}
		if err := moveKeys(ctx, slot, m, owner); err != nil {
			return err
		}
	}
	for _, m := range append([]*Redis{owner}, others...) {
		if err := errors.Join(c.setSlot(ctx, m, slot, "node", owner), m.Do(ctx, "cluster", "setslot", slot, "stable").Err()); err != nil {
			return err
		}
	}
	return owner.Do(ctx, "cluster", "bumpepoch").Err()
}

// Describe returns each node's CLUSTER NODES, for people.
func (c *Cluster) Describe(ctx context.Context) string {
	var text strings.Builder
	for _, node := range c.Nodes {
		reply, err := node.Do(ctx, "cluster", "nodes").Text()
		if err != nil {
			reply = err.Error() + "\n"
		}
		fmt.Fprintf(&text, "CLUSTER NODES on %s:\n%s", node.Addr(), reply)
	}
	return text.String()
}
