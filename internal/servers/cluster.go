package servers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/eilbote/eilbote/internal/connect"
)

const (
	shards = 3
	slots  = 16384
	// manualFailoverTimeout is when Redis gives up a CLUSTER FAILOVER.
	manualFailoverTimeout = 5 * time.Second
)

// ClusterConfig describes a cluster of three shards.
type ClusterConfig struct {
	RedisConfig     // of every node
	Replicas    int // of each shard; with any, a master fails over after two seconds of silence
}

// Cluster is a running Redis Cluster.
type Cluster struct {
	Nodes []*Redis // the first three are the masters at the start
	ids   map[*Redis]string
	buses []*Port
}

// StartCluster starts a cluster and waits until every node serves and every replica is online.
func StartCluster(ctx context.Context, config ClusterConfig) (*Cluster, error) {
	c := &Cluster{ids: map[*Redis]string{}}
	if err := c.start(ctx, config); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, config ClusterConfig) error {
	for range shards * (1 + config.Replicas) {
		if err := c.addNode(ctx, config); err != nil {
			return err
		}
	}
	for i, replica := range c.Nodes[shards:] {
		err := await(ctx, "a replica to meet its master", func(ctx context.Context) error {
			return replica.Do(ctx, "cluster", "replicate", c.ids[c.Nodes[i%shards]]).Err()
		})
		if err != nil {
			return err
		}
	}
	for _, master := range c.Nodes[:shards] {
		if err := master.awaitReplicas(ctx, config.Replicas); err != nil {
			return err
		}
	}
	return await(ctx, "the cluster to form", func(ctx context.Context) (err error) {
		for _, node := range c.Nodes {
			err = errors.Join(err, node.says(ctx, fmt.Sprint("cluster_state:ok\r\ncluster_slots_assigned:", slots), "cluster", "info"))
			// Only a replica that the masters know as one gets their votes.
			for i := range c.Nodes[shards:] {
				err = errors.Join(err, node.says(ctx, c.ids[c.Nodes[shards+i]], "cluster", "replicas", c.ids[c.Nodes[i%shards]]))
			}
		}
		return err
	})
}

// addNode starts a node, gives it its third of the slots if it is among the first, and introduces it to the others.
func (c *Cluster) addNode(ctx context.Context, config ClusterConfig) error {
	bus, err := ReservePort()
	if err != nil {
		return err
	}
	c.buses = append(c.buses, bus)
	settings := []string{
		"cluster-enabled yes", "cluster-port " + bus.String(), "cluster-require-full-coverage no",
		"cluster-replica-validity-factor 0", "cluster-allow-replica-migration no",
		"repl-ping-replica-period 1", // a replica that has received nothing yet is left out of CLUSTER SLOTS
	}
	if config.Replicas > 0 {
		settings = append(settings, "cluster-node-timeout "+downAfter)
	}
	node, err := startRedis(ctx, config.RedisConfig, settings...)
	if err != nil {
		return err
	}
	i := len(c.Nodes)
	c.Nodes = append(c.Nodes, node)
	c.ids[node], err = node.Do(ctx, "cluster", "myid").Text()
	err = errors.Join(err, node.Do(ctx, "cluster", "set-config-epoch", i+1).Err())
	if i < shards {
		err = errors.Join(err, node.Do(ctx, "cluster", "addslotsrange", i*slots/shards, (i+1)*slots/shards-1).Err())
	}
	for j, other := range c.Nodes[:i] {
		err = errors.Join(err, node.Do(ctx, "cluster", "meet", loopback, other.port.String(), c.buses[j].String()).Err())
	}
	return err
}

// URL returns the cluster's redis+cluster:// URL.
func (c *Cluster) URL() string { return groupURL("redis+cluster", "", c.Nodes[0].password, c.Nodes...) }

// Master waits until the nodes that answer agree on a running master for key, and returns it.
// After that master is killed, it thus waits for the failover.
func (c *Cluster) Master(ctx context.Context, key string) (*Redis, error) {
	return c.SlotMaster(ctx, connect.Slot(key))
}

// SlotMaster is Master for a hash slot.
func (c *Cluster) SlotMaster(ctx context.Context, slot int) (*Redis, error) {
	var master *Redis
	err := await(ctx, fmt.Sprint("a master of slot ", slot), func(ctx context.Context) (err error) {
		master, err = c.agreedMaster(ctx, slot)
		return err
	})
	return master, err
}

func (c *Cluster) agreedMaster(ctx context.Context, slot int) (*Redis, error) {
	var agreed string
	for _, node := range c.Nodes {
		ranges := redis.NewClusterSlotsCmd(ctx, "cluster", "slots")
		node.run(ctx, ranges)
		for _, r := range ranges.Val() {
			if slot < r.Start || slot > r.End {
				continue
			}
			if agreed != "" && r.Nodes[0].Addr != agreed {
				return nil, errors.New("the nodes disagree")
			}
			agreed = r.Nodes[0].Addr
		}
	}
	master, err := byAddr(c.Nodes, agreed)
	if err != nil {
		return nil, err
	}
	return master, master.isMaster(ctx)
}

// Failover has a replica take over the shard that holds key, in the orderly way of CLUSTER FAILOVER,
// and waits until all nodes agree. See also Crash.
func (c *Cluster) Failover(ctx context.Context, key string) error {
	old, err := c.Master(ctx, key)
	if err != nil {
		return err
	}
	var heir *Redis
	err = await(ctx, "a replica to take over", func(ctx context.Context) error {
		if heir != nil && heir.isMaster(ctx) == nil {
			return nil
		}
		replica, err := c.replicaOf(ctx, old)
		if err != nil {
			return err
		}
		heir = replica
		if err := heir.Do(ctx, "cluster", "failover").Err(); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, manualFailoverTimeout)
		defer cancel()
		return await(ctx, "the election", heir.isMaster)
	})
	if err != nil {
		return err
	}
	_, err = c.Master(ctx, key)
	return err
}

// Crash kills the master of the shard that holds key, waits until a replica has taken over, restarts the old master
// and waits until it follows the new one.
func (c *Cluster) Crash(ctx context.Context, key string) error {
	old, err := c.Master(ctx, key)
	if err != nil {
		return err
	}
	old.Kill()
	master, err := c.Master(ctx, key)
	if err != nil {
		return err
	}
	if err := old.Restart(ctx); err != nil {
		return err
	}
	return await(ctx, "the old master to follow", func(ctx context.Context) error { return old.follows(ctx, master) })
}

// Stall freezes the master of the shard that holds key until a replica has taken over, and waits until the old
// master has found that out and follows the new one.
func (c *Cluster) Stall(ctx context.Context, key string) error {
	old, err := c.Master(ctx, key)
	if err != nil {
		return err
	}
	var heir *Redis
	err = await(ctx, "a replica", func(ctx context.Context) (err error) {
		heir, err = c.replicaOf(ctx, old)
		return err
	})
	if err == nil {
		err = old.Freeze()
	}
	if err != nil {
		return err
	}
	if err := errors.Join(await(ctx, "the election", heir.isMaster), old.Thaw()); err != nil {
		return err
	}
	return await(ctx, "the old master to follow", func(ctx context.Context) error { return old.follows(ctx, heir) })
}

func (c *Cluster) replicaOf(ctx context.Context, master *Redis) (*Redis, error) {
	if i := slices.IndexFunc(c.Nodes, func(r *Redis) bool { return r.follows(ctx, master) == nil }); i >= 0 {
		return c.Nodes[i], nil
	}
	return nil, errors.New("the master has no replica")
}

// Stop kills all nodes and removes their files.
func (c *Cluster) Stop() {
	stopAll(c.Nodes)
	for _, bus := range c.buses {
		bus.Release()
	}
}
