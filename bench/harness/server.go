package harness

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sys/unix"

	"github.com/eilbote/eilbote/internal/servers"
)

// A Server is what a system runs on.
type Server struct {
	Addr    string
	Cluster *servers.Cluster // in place of Addr
	Stop    func()
	cpu     func() []float64 // the microseconds that each shard has used
}

// RedisConfig syncs each write if durable, and otherwise has no persistence. It never rewrites the
// append-only file, which would take a core from some runs and not from others.
func RedisConfig(flavour servers.Flavour, durable bool) servers.RedisConfig {
	config := servers.RedisConfig{Flavour: flavour}
	if durable {
		config.Args = []string{"--appendonly", "yes", "--appendfsync", "always", "--auto-aof-rewrite-percentage", "0"}
	}
	return config
}

// StartRedis starts a single Redis.
func StartRedis(config servers.RedisConfig) Server {
	node, err := servers.StartRedis(ctx, config)
	Must(err)
	return Server{Addr: node.Addr(), Stop: node.Stop, cpu: redisCPU(node)}
}

// StartCluster starts a Redis Cluster of three shards, without replicas.
func StartCluster(config servers.RedisConfig) Server {
	cluster, err := servers.StartCluster(ctx, servers.ClusterConfig{RedisConfig: config})
	Must(err)
	return Server{Cluster: cluster, Stop: cluster.Stop, cpu: redisCPU(cluster.Nodes...)}
}

// StartNATS starts a NATS server with JetStream.
func StartNATS(durable bool) Server {
	node, err := servers.StartNATS(ctx, servers.NATSConfig{SyncAlways: durable})
	Must(err)
	return Server{Addr: node.Addr(), Stop: node.Stop, cpu: func() []float64 { return []float64{processCPU(node.Pid())} }}
}

func redisCPU(nodes ...*servers.Redis) func() []float64 {
	return func() (micros []float64) {
		for _, node := range nodes {
			info, err := node.Do(ctx, "info", "cpu").Text()
			Must(err)
			micros = append(micros, 1e6*SumFields(info, "used_cpu_sys", "used_cpu_user"))
		}
		return micros
	}
}

// processCPU returns the microseconds that a Linux process has used, in user and system time.
func processCPU(pid int) float64 {
	var used unix.Timespec
	Must(unix.ClockGettime(int32(^pid<<3|2), &used)) // the ID that clock_getcpuclockid returns
	return float64(used.Nano()) / 1e3
}

// SumFields adds up fields of a reply to INFO.
func SumFields(info string, keys ...string) (sum float64) {
	for line := range strings.Lines(info) {
		if k, v, _ := strings.Cut(strings.TrimSpace(line), ":"); slices.Contains(keys, k) {
			f, err := strconv.ParseFloat(v, 64)
			Must(err)
			sum += f
		}
	}
	return sum
}

// flush returns the bytes that emptying a single Redis frees. One transaction does it all,
// so that connection buffers cannot change in between.
func (s Server) flush() float64 {
	admin := redis.NewClient(&redis.Options{Addr: s.Addr, ReadTimeout: time.Minute})
	defer admin.Close()
	Must(admin.ConfigSet(ctx, "latency-tracking", "no").Err()) // or the first use of a command allocates its histogram
	p := admin.TxPipeline()
	full := p.Info(ctx, "memory")
	p.Do(ctx, "FLUSHDB", "SYNC")
	empty := p.Info(ctx, "memory")
	_, err := p.Exec(ctx)
	Must(err)
	return SumFields(full.Val(), "used_memory") - SumFields(empty.Val(), "used_memory")
}
