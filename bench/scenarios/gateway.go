package scenarios

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/eilbote/eilbote/bench/harness"
	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/servers"
	"github.com/eilbote/eilbote/message"
)

// A gatewayProcess is the STOMP gateway, which runs as a process of its own.
type gatewayProcess struct {
	STOMP string
	pid   int
}

func (r *rig) startGateway(url string) (g gatewayProcess) {
	dir := must(os.MkdirTemp("", "eilbote-"))
	program := filepath.Join(dir, "eilbote")
	if output, err := exec.CommandContext(ctx, "go", "build", "-C", "..", "-o", program, "./cmd/eilbote").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("build the command: %v\n%s", err, output))
	}
	cmd := exec.CommandContext(ctx, program, "gateway", "--json", "--listen", "127.0.0.1:0", "--url", url)
	cmd.Env = []string{} // so that no setting of the collector changes its memory
	stdout := must(cmd.StdoutPipe())
	harness.Must(cmd.Start())
	r.cleanups = append(r.cleanups, func() { harness.Must(errors.Join(cmd.Process.Signal(os.Interrupt), cmd.Wait(), os.RemoveAll(dir))) })
	harness.Must(json.NewDecoder(stdout).Decode(&g))
	g.pid = cmd.Process.Pid
	return g
}

// besideActiveMQ has both brokers sync each write to the same disk. Each runs all workloads once before
// they count, which Java needs to compile its code.
func besideActiveMQ(r *rig) {
	activeMQ := must(servers.StartActiveMQ(ctx))
	defer activeMQ.Stop()
	durable := must(servers.StartRedis(ctx, harness.RedisConfig(servers.AnyRedis, true)))
	r.cleanups = append(r.cleanups, durable.Stop)
	ours := r.startGateway(durable.URL()).STOMP
	for range 2 {
		r.sendAndDrain("ActiveMQ", activeMQ.Addr())
		r.sendAndDrain("gateway", ours)
	}
	r.client = r.open(broker.Config{URL: durable.URL()})
	r.awaitDepth(message.Queue("Bench"), "", 0)
	for _, workload := range []string{"send, 1 connection", "send, 16 connections", "drain"} {
		r.metrics[workload+", × ActiveMQ"] = r.metrics["gateway: "+workload+"/s"] / r.metrics["ActiveMQ: "+workload+"/s"]
	}
}

func (r *rig) sendAndDrain(name, address string) {
	const queue, senders = "/queue/Bench", 16
	alone, together := r.Size(3000), senders*r.Size(1000)
	clients := make([]*stompClient, senders)
	for i := range clients {
		clients[i] = dialSTOMP(address)
		defer clients[i].close()
	}
	r.rate(name+": send, 1 connection/s", alone, func() { clients[0].send(queue, alone) })
	r.rate(name+": send, 16 connections/s", together, func() {
		parallel(senders, senders, func(i int) { clients[i].send(queue, together/senders) })
	})
	r.rate(name+": drain/s", alone+together, func() { dialSTOMP(address).drain(queue, alone+together) })
}

// idleConnections measures connections without a subscription, and then with one each to a topic.
func idleConnections(r *rig) {
	connections, period := r.Size(2000), r.period(idlePeriod)
	g := r.startGateway("redis://" + r.admin.Options().Addr)
	before := usageOf(r.admin)
	measure := func(name string) {
		start := usageOf(r.admin)
		time.Sleep(period)
		end := usageOf(r.admin)
		r.metrics[name+": gateway MB"] = peakMemory(g.pid) / 1e6
		r.metrics[name+": Redis MB"] = (end["used_memory"] - before["used_memory"]) / 1e6
		r.metrics[name+": Redis connections"] = end["connected_clients"] - before["connected_clients"]
		r.metrics[name+": Redis % of a core"] = 100 * (end["used_cpu_sys"] + end["used_cpu_user"] - start["used_cpu_sys"] - start["used_cpu_user"]) / period.Seconds()
	}
	clients := make([]*stompClient, connections)
	for i := range clients {
		clients[i] = dialSTOMP(g.STOMP)
	}
	measure("connected")
	r.rate("subscribes/s", connections, func() {
		parallel(16, connections, func(i int) {
			clients[i].put("SUBSCRIBE", nil, "id", "1", "destination", "/topic/Idle", "receipt", "1")
			clients[i].expect("RECEIPT")
		})
	})
	measure("subscribed")
	r.rate("copies of one message/s", connections, func() {
		must(r.client.Send(ctx, message.Topic("Idle"), body))
		for _, c := range clients {
			c.expect("MESSAGE")
		}
	})
	parallel(16, connections, func(i int) { clients[i].close() })
}

func usageOf(admin *redis.Client) map[string]float64 {
	usage := map[string]float64{}
	for _, section := range must(admin.InfoMap(ctx).Result()) {
		for name, text := range section {
			usage[name], _ = strconv.ParseFloat(text, 64) // only numbers are used
		}
	}
	return usage
}

// peakMemory is the most that a Linux process has had resident, in bytes.
func peakMemory(pid int) float64 {
	status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))
	return 1024 * must(strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64))
}
