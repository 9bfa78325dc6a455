package chaos

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/eilbote/eilbote/internal/servers"
	"github.com/eilbote/eilbote/test/internal/chaos/protocol"
)

// A Topology is a way to deploy Redis.
type Topology string

// The topologies.
const (
	Single   Topology = "single"
	Sentinel Topology = "sentinel" // a master, two replicas and three sentinels
	Cluster  Topology = "cluster"  // three shards with a replica each
)

const clusterPartitions = 4

// A deployment is the running servers of a topology.
type deployment struct {
	url        string
	nodes      []*servers.Redis // those with data
	shards     int
	partitions int
	sentinel   *servers.Sentinel
	cluster    *servers.Cluster
	stop       func()
}

func deploy(ctx context.Context, t Topology) (*deployment, error) {
	config := servers.RedisConfig{Args: []string{"--appendonly", "yes", "--appendfsync", "always"}}
	switch t {
	case Single:
		r, err := servers.StartRedis(ctx, config)
		if err != nil {
			return nil, err
		}
		return &deployment{url: r.URL(), nodes: []*servers.Redis{r}, shards: 1, partitions: 1, stop: r.Stop}, nil
	case Sentinel:
		s, err := servers.StartSentinel(ctx, config)
		if err != nil {
			return nil, err
		}
		return &deployment{url: s.URL(), nodes: s.Nodes, shards: 1, partitions: 1, sentinel: s, stop: s.Stop}, nil
	case Cluster:
		c, err := servers.StartCluster(ctx, servers.ClusterConfig{RedisConfig: config, Replicas: 1})
		if err != nil {
			return nil, err
		}
		return &deployment{url: c.URL(), nodes: c.Nodes, shards: len(c.Nodes) / 2, partitions: clusterPartitions, cluster: c, stop: c.Stop}, nil
	default:
		return nil, fmt.Errorf("unknown topology %q: use %s, %s or %s", t, Single, Sentinel, Cluster)
	}
}

// busyTag returns one of the hash tags through which the pipeline's messages pass.
func (d *deployment) busyTag(pick int) string {
	var tags []string
	for _, name := range []string{protocol.Routed, protocol.Booked, protocol.Receipts, protocol.Alarms, protocol.SagaQueue, protocol.Charges} {
		tags = append(tags, "{"+name+":0}")
	}
	for partition := range d.partitions {
		tags = append(tags, fmt.Sprintf("{%s:%d}", protocol.Orders, partition))
	}
	return tags[pick%len(tags)]
}

func (d *deployment) master(ctx context.Context, pick int) (*servers.Redis, error) {
	switch {
	case d.sentinel != nil:
		return d.sentinel.Master(ctx)
	case d.cluster != nil:
		return d.cluster.Master(ctx, d.busyTag(pick))
	default:
		return d.nodes[0], nil
	}
}

// masters fails unless every shard has one master and all its replicas.
func (d *deployment) masters(ctx context.Context) ([]*servers.Redis, error) {
	var masters []*servers.Redis
	var online int
	for _, node := range d.nodes {
		info, err := node.Do(ctx, "info", "replication").Text()
		switch {
		case err != nil:
			return nil, err
		case strings.Contains(info, "role:master"):
			masters, online = append(masters, node), online+strings.Count(info, "state=online")
		case !strings.Contains(info, "master_link_status:up"):
			return nil, errors.New("a replica is out of touch")
		}
	}
	if len(masters) != d.shards || len(masters)+online != len(d.nodes) {
		return nil, fmt.Errorf("there are %d masters with %d replicas", len(masters), online)
	}
	return masters, nil
}

// awaitWhole separates faults of servers: nothing is promised if a shard loses its master while it has no replica.
func (d *deployment) awaitWhole(ctx context.Context) error {
	var last error
	err := await(ctx, "every shard to have its master and replicas", func() bool {
		_, last = d.masters(ctx)
		return last == nil
	})
	return errors.Join(err, last)
}

// describe returns what each node says of its replication and of the cluster.
func (d *deployment) describe(ctx context.Context) string {
	var text strings.Builder
	for _, node := range d.nodes {
		info, err := node.Do(ctx, "info", "replication").Text()
		if err != nil {
			info = err.Error()
		}
		fmt.Fprintf(&text, "%s: %s\n", node.Addr(), strings.Join(strings.Fields(info), " "))
	}
	if d.cluster != nil {
		text.WriteString(d.cluster.Describe(ctx))
	}
	return text.String()
}
