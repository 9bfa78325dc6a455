package cli_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/servers"
	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/internal/testenv/rig"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

func TestOperatorsWorkThroughAFailoverOfSentinel(t *testing.T) {
	t.Parallel()
	group := testenv.OwnSentinel(t)
	operateThroughFailover(newSystem(t, group.URL()), group.Nodes, group.Failover)
}

func TestOperatorsWorkThroughAFailoverOfCluster(t *testing.T) {
	t.Parallel()
	cluster := testenv.OwnCluster(t, 1)
	s := newSystem(t, cluster.URL())
	operateThroughFailover(s, cluster.Nodes, func(ctx context.Context) error { return cluster.Crash(ctx, s.namespace+":{Orders:0}") })
}

// operateThroughFailover keeps a console and a receiver running while a master crashes. What was set
// before must show in the console and on the command line afterwards, and both must still steer.
func operateThroughFailover(s system, nodes []*servers.Redis, crash func(context.Context) error) {
	const (
		orders       = 24
		pausedOrders = `Orders\s.*\b24\b.*paused`
	)
	c := s.startConsole("console")
	s.run("", "queue", "create", "Orders", "--partitions", "8", "--retain", "1h")
	s.run(strings.Repeat("{}\n", orders), "send", "Orders")
	s.run("", "send", "Orders", "tick", "--timer", "nightly", "--cron", "0 0 1 1 *")
	c.answer("pause?name=Orders", `{"paused": true}`)
	c.answer("limit?name=Orders", `{"rate": 1000, "per": 1500}`)
	deadID := s.killOneBill()
	receiver := s.command("receive", "Orders", "--count", "24", "--raw")
	received, complaints := rig.NewLog(s.T), rig.NewLog(s.T)
	receiver.Stdout, receiver.Stderr = received, complaints
	require.NoError(s, receiver.Start())
	testenv.Eventually(s, "the receiver", func() bool { return len(c.orders().Consumers) == 1 })
	awaitReplicas(s, nodes)

	crashed := make(chan error, 1)
	go func() { crashed <- crash(s.Context()) }()
	testenv.Eventually(s, "the master to be down", func() bool {
		return len(crashed) == 1 || slices.ContainsFunc(nodes, func(node *servers.Redis) bool { return node.Do(s.Context(), "ping").Err() != nil })
	})
	status, table, complaint := s.command("status"), rig.NewLog(s.T), rig.NewLog(s.T)
	status.Stdout, status.Stderr = table, complaint
	require.NoError(s, status.Start())
	// Meanwhile an answer is an error or the whole truth, never the figures of some partitions.
	testenv.EventuallyWithin(s, 2*rig.Patience, "the failover", func() bool {
		code, answer := c.ask("state", "")
		if code == http.StatusOK {
			require.Equal(s, orders, c.ordersIn(answer).Ready)
		} else {
			require.Equal(s, http.StatusServiceUnavailable, code, answer)
		}
		return len(crashed) == 1
	})
	require.NoError(s, <-crashed)
	if status.Wait() == nil {
		require.Regexp(s, pausedOrders, table.Lines("Orders")[0])
	} else {
		require.Equal(s, 4, status.ProcessState.ExitCode(), complaint.Lines(""))
	}
	testenv.Eventually(s, "the console to be back", func() bool {
		code, _ := c.ask("state", "")
		return code == http.StatusOK
	})

	figures := c.orders()
	figures.Consumers = nil // the receiver may be reconnecting
	require.Equal(s, orderFigures{Name: "Orders", Ready: orders, Paused: true, Rate: 1000, Per: 1500}, figures)
	require.Contains(s, c.answer("findings", ""), "paused with 24 messages")
	require.Contains(s, c.answer("messages?name=DMQ", ""), deadID)
	require.Contains(s, c.answer("timers?name=Orders", ""), "nightly")
	require.Contains(s, c.answer("dead?name=DMQ", ""), "card declined")

	require.Regexp(s, pausedOrders, s.run("", "status"))
	findings, _, _ := s.try("", "doctor")
	require.Contains(s, findings, "paused with 24 messages")
	require.Equal(s, orders, strings.Count(s.run("", "browse", "Orders", "--json"), "\n"))
	require.Contains(s, s.run("", "timer", "list"), "nightly")
	require.Contains(s, s.run("", "dmq", "replay", deadID), "Replayed 1 message")
	require.Equal(s, "bill", s.run("", "receive", "Bills", "--raw"))
	s.run("", "limit", "Orders", "--reset")

	c.answer("pause?name=Orders", `{"paused": false}`)
	require.NoError(s, receiver.Wait())
	require.Len(s, received.Lines("{}"), orders)
	testenv.EventuallyEqual(s, 0, func() int { return c.orders().Ready + c.orders().Rate })
	require.Equal(s, orders, strings.Count(s.run("", "history", "TRUE", "--limit", "0"), "handled"))
}

// killOneBill has a message die in the queue Bills, and returns its ID.
func (s system) killOneBill() string {
	site, bills := rig.Open(s.T, s.url, func(c *broker.Config) { c.Namespace = s.namespace }), message.Queue("Bills")
	site.Listen(func(context.Context, *rig.Delivery) error { return listener.Reject(errors.New("card declined")) }, listener.Activation{Destination: bills})
	id := site.Send(bills, "bill").ID
	site.AwaitDepth(message.DMQ, "", broker.Depth{Ready: 1})
	site.Close()
	return id
}

// awaitReplicas waits until every replica has what its master has now.
func awaitReplicas(s system, nodes []*servers.Redis) {
	for _, node := range nodes {
		role, err := node.Do(s.Context(), "role").Slice()
		require.NoError(s, err)
		if role[0] != "master" {
			continue
		}
		written, _ := role[1].(int64)
		testenv.Eventually(s, "the replicas of "+node.Addr(), func() bool {
			info, err := node.Do(s.Context(), "info", "replication").Text()
			require.NoError(s, err)
			offsets := replicaOffset.FindAllStringSubmatch(info, -1)
			return len(offsets) > 0 && !slices.ContainsFunc(offsets, func(match []string) bool {
				offset, _ := strconv.ParseInt(match[1], 10, 64)
				return offset < written
			})
		})
	}
}

var replicaOffset = regexp.MustCompile(`,offset=(\d+)`)

// orderFigures is the queue Orders in the console's state.
type orderFigures struct {
	Name             string
	Ready, Rate, Per int
	Paused           bool
	Consumers        []string
}

func (c runningConsole) orders() orderFigures { return c.ordersIn(c.answer("state", "")) }

func (c runningConsole) ordersIn(answer string) orderFigures {
	var state struct {
		Destinations []struct{ Mailboxes []orderFigures }
	}
	require.NoError(c, json.Unmarshal([]byte(answer), &state))
	for _, d := range state.Destinations {
		if len(d.Mailboxes) == 1 && d.Mailboxes[0].Name == "Orders" {
			return d.Mailboxes[0]
		}
	}
	require.Fail(c, "the state lacks Orders", answer)
	return orderFigures{}
}
