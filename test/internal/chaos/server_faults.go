package chaos

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/eilbote/eilbote/internal/connect"
)

// slotsPerResharding is how many of the pipeline's hash slots one resharding moves.
const slotsPerResharding = 3

// A cluster is repaired if a slot has not moved within migrateWithin, or its nodes do not agree within
// agreeWithin. Both together leave time for that before the traffic runs out of patience.
const migrateWithin, agreeWithin = 20 * time.Second, 10 * time.Second

var replicated = []Topology{Sentinel, Cluster}

var serverFaults = []fault{
	{name: "restart-postgres", onServer: (*run).restartPostgres},
	{name: "failover-postgres", onServer: (*run).failoverPostgres},
	{name: "restart-redis", onServer: (*run).restartRedis},
	{name: "disconnect", onServer: (*run).disconnect},
	{name: "freeze-redis", onServer: (*run).freezeRedis},
	{name: "crash-master", onServer: (*run).crashMaster, topologies: replicated},
	{name: "cluster-failover", onServer: (*run).clusterFailover, topologies: []Topology{Cluster}},
	{name: "reshard", onServer: (*run).reshard, topologies: []Topology{Cluster}},
	{name: "sentinel-failover", onServer: (*run).sentinelFailover, topologies: []Topology{Sentinel}, lossy: true},
}

func (r *run) restartPostgres(ctx context.Context, s step) error {
	pair := r.databases.postgres
	pair.Primary().Kill()
	sleep(ctx, s.length)
	if err := pair.Primary().Restart(ctx); err != nil {
		return err
	}
	return pair.AwaitStandby(ctx)
}

// failoverPostgres crashes the primary and promotes its synchronous standby.
func (r *run) failoverPostgres(ctx context.Context, s step) error {
	r.databases.postgres.Primary().Kill()
	sleep(ctx, s.length)
	return r.databases.postgres.Failover(ctx)
}

// restartRedis brings a master back from its append-only file: at once, if a replica is waiting to take over.
func (r *run) restartRedis(ctx context.Context, s step) error {
	master, err := r.broker.master(ctx, s.pick)
	if err != nil {
		return err
	}
	master.Kill()
	if r.Topology == Single {
		sleep(ctx, s.length)
	}
	return master.Restart(ctx)
}

func (r *run) disconnect(ctx context.Context, _ step) (err error) {
	for _, node := range r.broker.nodes {
		err = errors.Join(err, node.Do(ctx, "client", "kill", "type", "normal").Err())
	}
	return err
}

// freezeRedis lasts beyond every lease. A master with replicas wakes up to find itself replaced.
func (r *run) freezeRedis(ctx context.Context, s step) error {
	switch r.Topology {
	case Sentinel:
		return r.broker.sentinel.Stall(ctx)
	case Cluster:
		return r.broker.cluster.Stall(ctx, r.broker.busyTag(s.pick))
	default:
		node := r.broker.nodes[0]
		err := node.Freeze()
		sleep(ctx, pastLease+s.length)
		return errors.Join(err, node.Thaw())
	}
}

func (r *run) crashMaster(ctx context.Context, s step) error {
	if r.Topology == Sentinel {
		return r.broker.sentinel.Failover(ctx)
	}
	return r.broker.cluster.Crash(ctx, r.broker.busyTag(s.pick))
}

func (r *run) clusterFailover(ctx context.Context, s step) error {
	return r.broker.cluster.Failover(ctx, r.broker.busyTag(s.pick))
}

func (r *run) sentinelFailover(ctx context.Context, _ step) error {
	return r.broker.sentinel.Switch(ctx)
}

func (r *run) reshard(ctx context.Context, s step) error {
	for i := range slotsPerResharding {
		tag := r.broker.busyTag(s.pick + i)
		moving, cancel := context.WithTimeout(ctx, migrateWithin)
		err := r.broker.cluster.MigrateSlot(moving, connect.Slot(tag))
		cancel()
		if err != nil { // as when a busy machine causes a failover in the middle
			r.progress("the slot of %s has not moved: %v", tag, err)
			return r.repair(ctx)
		}
		master, err := r.broker.cluster.Master(ctx, tag)
		if err != nil {
			return err
		}
		if keys, err := master.Do(ctx, "cluster", "countkeysinslot", connect.Slot(tag)).Int(); err != nil || keys == 0 {
			return errors.Join(fmt.Errorf("no key with the tag %s has moved", tag), err)
		}
	}
	return nil
}

// reconcile makes sure that all nodes of the cluster agree on all slots before the next fault.
func (r *run) reconcile(ctx context.Context) error {
	agreeing, cancel := context.WithTimeout(ctx, agreeWithin)
	defer cancel()
	err := r.broker.cluster.AwaitAgreement(agreeing)
	if err == nil || ctx.Err() != nil {
		return err
	}
	r.progress("%v", err)
	return r.repair(ctx)
}

func (r *run) repair(ctx context.Context) error {
	r.showServers(ctx)
	r.repairs.Add(1)
	slots, err := r.broker.cluster.Repair(ctx)
	if err != nil {
		return fmt.Errorf("repair the cluster: %w", err)
	}
	r.progress("repaired %d slots (first: %v)", len(slots), slots[:min(5, len(slots))])
	return nil
}
