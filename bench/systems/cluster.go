package systems

import (
	"fmt"

	"github.com/eilbote/eilbote/bench/harness"
	"github.com/eilbote/eilbote/broker"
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
	for number := range 1000 {
		name, counts, most := fmt.Sprint(queue, number), map[*servers.Redis]int{}, 0
		for i := range partitions {
			shard, err := cluster.Master(ctx, fmt.Sprintf("{%s:%d}", name, i))
			harness.Must(err)
			counts[shard]++
			most = max(most, counts[shard])
		}
		if most*len(cluster.Nodes) == partitions {
			return name
		}
	}
	panic(fmt.Sprintf("no name spreads %d partitions evenly", partitions))
}
