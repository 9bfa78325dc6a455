package systems

import (
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/eilbote/eilbote/bench/harness"
	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/connect"
	"github.com/eilbote/eilbote/internal/servers"
)

// Partitions are the numbers of partitions with which a queue is measured on three shards.
var Partitions = []int{3, 12}

// OnCluster returns the setup on three shards, with queues of so many partitions.
func (s Setup) OnCluster(partitions int) Setup {
	return s.On(fmt.Sprintf("cluster, %d partitions", partitions))
}

func openPartitioned(partitions int) func(harness.Server) (harness.System, error) {
	return func(server harness.Server) (harness.System, error) {
		queues := map[string]broker.DestinationConfig{}
		for _, queue := range []string{harness.In, harness.Out} {
			queues[queue] = broker.DestinationConfig{Name: evenName(server.Cluster, queue, partitions), Kind: "queue", Partitions: partitions}
		}
		return openClient(broker.Config{URL: server.Cluster.URL(), Destinations: queues})
	}
}

// evenName numbers a queue so that each shard gets as many of its partitions, which are placed by a hash of the name.
func evenName(cluster *servers.Cluster, queue string, partitions int) string {
	node := redis.NewClient(&redis.Options{Addr: cluster.Nodes[0].Addr()})
	defer node.Close()
	shards, err := node.ClusterShards(ctx).Result()
	harness.Must(err)
	for number := range 1000 {
		name, counts := fmt.Sprint(queue, number), make([]int, len(shards))
		for i := range partitions {
			slot := int64(connect.Slot(fmt.Sprintf("{%s:%d}", name, i)))
			counts[slices.IndexFunc(shards, func(s redis.ClusterShard) bool { return s.Slots[0].Start <= slot && slot <= s.Slots[0].End })]++
		}
		if slices.Min(counts) == slices.Max(counts) {
			return name
		}
	}
	panic(fmt.Sprintf("no name spreads %d partitions evenly", partitions))
}
