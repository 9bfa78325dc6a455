package connect_test

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/internal/connect"
	"github.com/eilbote/eilbote/internal/servers"
	"github.com/eilbote/eilbote/internal/store"
	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/internal/testenv/rig"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
	"github.com/eilbote/eilbote/tx"
)

const (
	aclFile   = "testdata/eilbote.acl"
	luaFolder = "../../internal/store/lua"
)

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	return string(text)
}

const included = "\x00"

// lua returns the Lua files that match a pattern, by name. They have no comments, and
// included stands where another file goes.
func lua(t *testing.T, pattern string) map[string]string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(luaFolder, pattern))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	include, comment := regexp.MustCompile(`(?m)^--- @include .*\n`), regexp.MustCompile(`(?m)^[ \t]*--.*\n`)
	code := map[string]string{}
	for _, file := range files {
		code[file] = comment.ReplaceAllString(include.ReplaceAllString(read(t, file), included), "")
	}
	return code
}

func TestTheDocumentedACLIsTheTestedOne(t *testing.T) {
	t.Parallel()
	require.Contains(t, read(t, "../../docs/connecting.md"), "```text\n"+read(t, aclFile)+"```\n")
}

// This also covers the branches of a script that no workload takes.
func TestTheACLGrantsWhatIsUsedAndNoMore(t *testing.T) {
	t.Parallel()
	used := map[string]bool{}
	for _, fromGo := range []string{"ping", "info", "cluster|shards", "cluster|slots", "eval", "evalsha", "wait", "hmget", "xread", "xreadgroup"} {
		used["+"+fromGo] = true
	}
	call := regexp.MustCompile(`call\('(?:(XGROUP|XINFO)', '(\w+)|(\w+))'`)
	for _, pattern := range []string{"*.lua", "lib/*.lua"} {
		for _, code := range lua(t, pattern) {
			for _, m := range call.FindAllStringSubmatch(code, -1) {
				used["+"+strings.ToLower(strings.Trim(m[1]+"|"+m[2], "|")+m[3])] = true
			}
		}
	}
	granted := slices.DeleteFunc(strings.Fields(read(t, aclFile)), func(rule string) bool { return rule[0] != '+' })
	require.ElementsMatch(t, slices.Collect(maps.Keys(used)), granted, "update %s and docs/connecting.md", aclFile)
}

func TestEveryScriptRunsUnderTheACL(t *testing.T) {
	testenv.Slow(t, testenv.Servers)
	t.Parallel()
	file, err := filepath.Abs(aclFile)
	require.NoError(t, err)
	for _, flavour := range []servers.Flavour{servers.Redis7, servers.Redis8, servers.Valkey} {
		t.Run(string(flavour), func(t *testing.T) {
			t.Parallel()
			server, err := servers.StartRedis(t.Context(), servers.RedisConfig{Flavour: flavour, Args: []string{"--aclfile", file}})
			testenv.Need(t, err)
			t.Cleanup(server.Stop)
			runUnderACL(t, server.URL(), 0, server)
		})
	}
	t.Run("sentinel", func(t *testing.T) {
		t.Parallel()
		group := testenv.OwnSentinel(t, "--aclfile", file)
		runUnderACL(t, group.URL(), 1, group.Nodes...)
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		cluster := testenv.OwnCluster(t, 1, "--aclfile", file, "--cluster-node-timeout", "30000")
		runUnderACL(t, cluster.URL(), 1, cluster.Nodes...)
	})
}

func TestTheDocumentedAdditionsSuffice(t *testing.T) {
	t.Parallel()
	rule := append(strings.Fields("--"+read(t, aclFile)), "+select", "+client|setname")
	server := testenv.OwnRedis(t, rule...)
	a := start(t, broker.Config{URL: "redis://eilbote:replace-me@" + server.Addr() + "/1?client_name=billing"})
	a.work(t)
	a.stop(t)
	refusals, err := server.Do(t.Context(), "acl", "log").Slice()
	require.NoError(t, err)
	require.Empty(t, refusals)
}

func runUnderACL(t *testing.T, url string, replicas int, nodes ...*servers.Redis) {
	t.Helper()
	ctx := bounded(t)
	url = strings.Replace(url, "://", "://eilbote:replace-me@", 1)
	commands := monitor(t, nodes)
	refusals := func() (all []any) {
		for _, node := range nodes {
			entries, err := node.Do(ctx, "acl", "log").Slice()
			require.NoError(t, err)
			all = append(all, entries...)
		}
		return all
	}

	a := start(t, broker.Config{URL: url, Replicas: replicas})
	a.work(t)
	useTheRestOfTheAPI(t, a.client)
	useTimersAndGroups(t, a.client)
	a.stop(t)
	useTheJournal(t, url, replicas)
	runTheRareScripts(t, url, replicas)
	require.Empty(t, refusals())

	// A server knows no script at first, so the text of each one that ran has been sent to it.
	sent := commands()
	for file, code := range lua(t, "*.lua") {
		if replicas == 0 && filepath.Base(file) == "touch.lua" {
			continue
		}
		for part := range strings.SplitSeq(code, included) {
			quoted := strconv.Quote(strings.TrimSpace(part))
			require.True(t, strings.Contains(sent, quoted[1:len(quoted)-1]), "%s never ran", file)
		}
	}

	// The ACL was in force: it keeps the user out of another namespace.
	outsider, err := broker.Open(ctx, broker.Config{URL: url, Namespace: "other"})
	if err == nil {
		defer outsider.Close(ctx)
		_, err = outsider.Send(ctx, orders, "refused")
	}
	require.ErrorContains(t, err, "NOPERM")
	require.NotEmpty(t, refusals())
}

func useTheRestOfTheAPI(t *testing.T, client *broker.Client) {
	t.Helper()
	ctx, queue, topic := bounded(t), message.Queue("Mixed"), message.Topic("Brief")
	for _, option := range []message.Option{
		message.WithGroup("g"), message.WithGroup("g"), message.WithDelay(time.Hour), message.WithTTL(time.Hour),
		message.WithDedupeKey("k", time.Hour), message.WithProperty("wanted", true),
	} {
		_, err := client.Send(ctx, queue, "text", option)
		require.NoError(t, err)
	}
	for _, err := range client.Browse(ctx, queue, "") {
		require.NoError(t, err)
	}
	picky, err := client.Consumer(ctx, broker.ConsumerConfig{Destination: queue, Selector: "wanted = TRUE"})
	require.NoError(t, err)
	picked, err := picky.Receive(ctx)
	require.NoError(t, err)
	require.NoError(t, picked.Ack(ctx))
	require.NoError(t, picky.Close(ctx))
	depth, err := client.Admin().Depth(ctx, queue, "")
	require.NoError(t, err)
	require.Equal(t, broker.Depth{Ready: 3, Waiting: 2}, depth)

	subscriber, err := client.Consumer(ctx, broker.ConsumerConfig{Destination: topic, Subscription: "s"})
	require.NoError(t, err)
	require.NoError(t, subscriber.Close(ctx))
	require.NoError(t, client.Unsubscribe(ctx, topic, "s"))
}

// useTimersAndGroups takes a timer, a schedule and a group through each of their states.
func useTimersAndGroups(t *testing.T, client *broker.Client) {
	t.Helper()
	ctx, queue, operator := bounded(t), message.Queue("Tenants"), (*admin.Admin)(client)
	send := func(ctx context.Context, body string, options ...message.Option) error {
		_, err := client.Send(ctx, queue, body, options...)
		return err
	}
	succeeds := func(_ any, err error) {
		t.Helper()
		require.NoError(t, err)
	}
	manager, err := tx.Open(ctx, client, tx.Config{})
	require.NoError(t, err)
	require.NoError(t, manager.Run(ctx, func(ctx context.Context) error {
		_, err := client.Send(ctx, message.Queue("Elsewhere"), "") // on a cluster, the rest passes through its outbox
		hour := message.WithDelay(time.Hour)
		return errors.Join(err,
			send(ctx, "cancelled", message.WithTimer("a"), hour), client.CancelTimer(ctx, queue, "a"), send(ctx, "timer", message.WithTimer("b"), hour))
	}))
	testenv.Eventually(t, "the timer", func() bool {
		_, err := operator.Timer(ctx, queue, "b")
		return err == nil
	})
	require.NoError(t, manager.Close(ctx))
	succeeds(operator.SetTimerPaused(ctx, queue, "b", true))
	succeeds(operator.Schedules(ctx, queue))
	succeeds(operator.RunTimer(ctx, queue, "b"))

	handled := make(chan string, 100)
	container, err := listener.New(client, listener.Config{App: "tenants"}, rig.Bind(listener.Activation{
		Destination: queue, Schedule: message.Schedule{Cron: "@every 1s"}, GroupRate: listener.Rate{Limit: 1, Per: time.Hour}, HoldGroup: true,
	}, func(_ context.Context, d *rig.Delivery) error {
		handled <- d.Body
		if d.Body == "dies" {
			return listener.Reject(nil)
		}
		return nil
	}))
	require.NoError(t, err)
	require.NoError(t, container.Start(ctx))
	defer func() { require.NoError(t, container.Stop(ctx)) }()
	seen := map[string]bool{}
	await := func(body string) {
		for !seen[body] {
			seen[rig.Await(t, "the message "+body, handled)] = true
		}
	}
	require.NoError(t, client.Admin().PauseGroup(ctx, queue, "", "paused"))
	paused, held := message.WithGroup("paused"), message.WithGroup("held")
	require.NoError(t, errors.Join(send(ctx, "head", paused), send(ctx, "behind", paused), send(ctx, "dies", held), send(ctx, "throttled", held)))
	testenv.Eventually(t, "the hold", func() bool {
		rules, err := operator.GroupRules(ctx, queue, "")
		return err == nil && rules["held"].HeldBy != ""
	})
	purged, err := client.Admin().PurgeGroup(ctx, queue, "", "paused")
	require.NoError(t, err)
	require.EqualValues(t, 2, purged)
	require.NoError(t, client.Admin().ResumeGroup(ctx, queue, "", "held"))
	require.NoError(t, client.Admin().SetGroupRate(ctx, queue, "", "held", 1000, time.Second))
	for _, body := range []string{"timer", "throttled", ""} { // a tick has no body
		await(body)
	}
}

func useTheJournal(t *testing.T, url string, replicas int) {
	t.Helper()
	ctx, topic := bounded(t), message.Topic("Kept")
	client, err := broker.Open(ctx, broker.Config{
		URL: url, Replicas: replicas, Destinations: map[string]broker.DestinationConfig{topic.Name(): {Kind: "topic", Retain: time.Hour}},
	})
	require.NoError(t, err)
	defer func() { require.NoError(t, client.Close(ctx)) }()
	sent, err := client.Send(ctx, topic, "past")
	require.NoError(t, err)
	late, err := client.Consumer(ctx, broker.ConsumerConfig{Destination: topic, Subscription: "late", Backfill: time.Hour})
	require.NoError(t, err)
	received, err := late.Receive(ctx)
	require.NoError(t, err)
	require.NoError(t, errors.Join(received.Ack(ctx), late.Close(ctx)))
	for _, selector := range []string{"", "JMSMessageID = '" + sent.ID + "'"} {
		var ids []string
		for record, err := range client.Admin().History(ctx, selector) {
			require.NoError(t, err)
			ids = append(ids, record.ID)
		}
		require.Equal(t, []string{sent.ID}, ids)
	}
}

// runTheRareScripts calls the scripts that an app runs only after a crash, on a slow timer or for an operator.
func runTheRareScripts(t *testing.T, url string, replicas int) {
	t.Helper()
	ctx := bounded(t)
	server, err := connect.Open(ctx, connect.Config{URL: url})
	require.NoError(t, err)
	defer server.Close()
	s := store.New(server, "eilbote", replicas)
	shard := s.Shard("Mixed", 0)
	mailbox := store.Mailbox{Shard: shard}
	member := store.Member{Mailbox: mailbox, Name: "absent"}
	succeeds := func(_ any, err error) {
		t.Helper()
		require.NoError(t, err)
	}

	require.NoError(t, s.Ring(ctx, member))
	require.NoError(t, s.Withdraw(ctx, mailbox, "absent"))
	require.ErrorIs(t, s.RunAlone(ctx, member, &store.Entry{Lane: "4", ID: "1-1"}), store.ErrGone)
	require.NoError(t, s.Apply(ctx, mailbox, store.Control{}))
	succeeds(s.Upkeep(ctx, shard, store.UpkeepStep{Lease: time.Second}))
	succeeds(s.Unsettled(ctx, mailbox, time.Second))
	succeeds(s.Backlogs(ctx, shard))
	succeeds(s.ConfirmMarkers(ctx, shard, time.Second, []string{"marker"}, "m"))
	cursor := store.Cursor{Shard: shard, Name: "@stream"}
	require.NoError(t, s.MoveCursor(ctx, cursor, "", "first"))
	ingest := &store.Call{Advance: &store.Advance{Cursor: cursor, From: "first", After: []string{"second"}}}
	ingest.Begin(store.Unit{Home: shard})
	ingest.End()
	succeeds(s.Commit(ctx, store.Sender{Shard: shard, Name: "source", Sequence: 1}, time.Now().Add(time.Hour).UnixMilli(), ingest))
	succeeds(s.Names(ctx))
	succeeds(s.Presences(ctx))
	succeeds(s.Purge(ctx, mailbox))
	require.NoError(t, s.Reshape(ctx, shard, true, true, 1))
	_, _, err = s.Destroy(ctx, shard, false)
	require.NoError(t, err)
}

// monitor returns a function that gives every command that the nodes have run since, as MONITOR prints them.
func monitor(t *testing.T, nodes []*servers.Redis) func() string {
	t.Helper()
	end := rand.Text()
	logs := make([]string, len(nodes))
	var readers sync.WaitGroup
	for i, node := range nodes {
		conn, err := net.Dial("tcp", node.Addr())
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		_, err = conn.Write([]byte("MONITOR\r\n"))
		require.NoError(t, err)
		lines := bufio.NewScanner(conn)
		lines.Buffer(nil, 1<<24)
		require.True(t, lines.Scan())
		require.Equal(t, "+OK", lines.Text())
		readers.Go(func() {
			var log strings.Builder
			for lines.Scan() && !strings.Contains(lines.Text(), end) {
				log.Write(lines.Bytes())
			}
			logs[i] = log.String()
		})
	}
	return func() string {
		for _, node := range nodes {
			require.NoError(t, node.Do(t.Context(), "echo", end).Err())
		}
		readers.Wait()
		return strings.Join(logs, "")
	}
}
