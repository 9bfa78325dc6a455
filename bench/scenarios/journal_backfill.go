package scenarios

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/eilbote/eilbote/bench/harness"
	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

const (
	projectorVariable = "EILBOTE_BENCH_PROJECTOR" // the URL, in a process that is to be the backfill's worker
	projection        = "projection"              // its subscription
	backfillGroups    = 100
)

var (
	events = message.Topic("events")
	// effect finds an event's number in whatever stores the worker's copy of it.
	effect = regexp.MustCompile(`effect of event (\d+);`)
)

// event n is in group n % backfillGroups.
func event(n int) *message.Message {
	text := fmt.Appendf(nil, "%-*s", harness.BodySize, fmt.Sprintf("event %d;", n))
	return must(message.New(text, message.WithGroup(strconv.Itoa(n%backfillGroups))))
}

// serveAsProjector reports false unless this process is the backfill's worker. That sends an effect
// of each event to out, in the commit of its acknowledgement, until its input ends.
func serveAsProjector() bool {
	url := os.Getenv(projectorVariable)
	if url == "" {
		return false
	}
	r := new(rig)
	client := r.open(broker.Config{URL: url, Lease: 3 * time.Second})
	a := listener.Activation{Destination: events, Subscription: projection, Backfill: roomy.Retain, Concurrency: harness.Concurrency}
	r.listen(client, a, func(ctx context.Context, d *delivery) error {
		_, err := client.Send(ctx, out, append([]byte("effect of "), d.Body[:20]...))
		return err
	})
	must(io.Copy(io.Discard, os.Stdin))
	return true
}

func (r *rig) startProjector() *exec.Cmd {
	cmd := exec.Command(must(os.Executable()))
	cmd.Env, cmd.Stderr = append(os.Environ(), projectorVariable+"=redis://"+r.admin.Options().Addr), os.Stderr
	must(cmd.StdinPipe()) // ends it if this process dies
	harness.Must(cmd.Start())
	return cmd
}

func kill(cmd *exec.Cmd) {
	harness.Must(cmd.Process.Kill())
	must(cmd.Process.Wait())
}

func residentMB(cmd *exec.Cmd) float64 {
	kib := must(exec.Command("ps", "-o", "rss=", "-p", strconv.Itoa(cmd.Process.Pid)).Output())
	return must(strconv.ParseFloat(strings.TrimSpace(string(kib)), 64)) * 1024 / 1e6
}

// backfill gives a new subscription n events of the past, while more are sent from before it exists
// until after it is live. Its worker is killed twice, and the third one's memory is watched.
func backfill(r *rig, n int) {
	defer r.watchScripts()()
	topic := roomy
	topic.Kind = "topic"
	r.client = r.open(broker.Config{Destinations: map[string]broker.DestinationConfig{"events": topic, harness.Out: {Kind: "queue"}}})
	r.sendEach(events, n, event)
	stopSending := r.keepSending(n)

	started := time.Now()
	for _, percent := range []int{10, 20} {
		worker := r.startProjector()
		r.awaitEffects(n * percent / 100)
		kill(worker)
	}
	worker := r.startProjector()
	r.awaitEffects(n * 30 / 100)
	r.metrics["worker's RSS at 30%, MB"] = residentMB(worker)
	r.awaitEffects(n)
	r.metrics["worker's RSS at the end, MB"] = residentMB(worker)
	r.metrics["backfilled/s"] = float64(n) / time.Since(started).Seconds()
	r.await("the subscription to be live", func() bool {
		return must((*admin.Admin)(r.client).Mailbox(ctx, events, projection)).Backfill == 0
	})
	time.Sleep(100 * time.Millisecond) // for some live copies
	sent := stopSending()
	r.metrics["sent meanwhile"] = float64(sent - n)
	r.awaitDepth(events, projection, 0)
	kill(worker)
	r.checkEffects(sent)
}

// keepSending sends the events from first on, up to a thousand a second. Stop returns the next number.
func (r *rig) keepSending(first int) (stop func() int) {
	next := make(chan int)
	go func() {
		for n := first; ; n++ {
			select {
			case next <- n:
				return
			case <-time.After(time.Millisecond):
				must(r.client.Send(ctx, events, event(n)))
			}
		}
	}()
	return func() int { return <-next }
}

func (r *rig) effects() int { return int(must(r.client.Admin().Depth(ctx, out, "")).Ready) }

func (r *rig) awaitEffects(n int) {
	r.await(fmt.Sprintf("%d effects", n), func() bool { return r.effects() >= n })
}

// await is patient for as long as there are new effects.
func (r *rig) await(what string, done func() bool) {
	for had, since := 0, time.Now(); !done(); time.Sleep(10 * time.Millisecond) {
		if have := r.effects(); have > had {
			had, since = have, time.Now()
		}
		if time.Since(since) > time.Minute {
			panic(fmt.Sprintf("waited for %s, and it stalled at %d", what, had))
		}
	}
}

// checkEffects reads the streams of out without asking Eilbote. Each of n events must have one effect
// there, right after that of the one before it in its group.
func (r *rig) checkEffects(n int) {
	var counts [backfillGroups]int
	found := 0
	note := func(value any) {
		for _, match := range effect.FindAllStringSubmatch(fmt.Sprint(value), -1) {
			number := must(strconv.Atoi(match[1]))
			group := number % backfillGroups
			expect("the next event of its group", number, counts[group]*backfillGroups+group)
			counts[group]++
			found++
		}
	}
	keys := r.admin.ScanType(ctx, 0, "*{"+harness.Out+":0}*", 1000, "stream").Iterator()
	for key := range keys.Vals(ctx) {
		for from, more := "-", true; more; {
			entries := must(r.admin.XRangeN(ctx, key, from, "+", 1000).Result())
			for _, entry := range entries {
				from = "(" + entry.ID
				note(entry.Values)
			}
			more = len(entries) > 0
		}
	}
	harness.Must(keys.Err())
	expect("effects", found, n)
}
