package scenarios

import (
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/ThreeDotsLabs/watermill-redisstream/pkg/redisstream"
	watermill "github.com/ThreeDotsLabs/watermill/message"
	"go.uber.org/fx"

	"github.com/eilbote/eilbote/bench/harness"
	"github.com/eilbote/eilbote/framework"
)

const (
	sourceVariable = "BENCH_SOURCE"
	sourceStream   = "watermill.orders"
	sourceKills    = 3
)

// ServeAsSource reports false unless this process is one of killSource's. That is a service
// with no handler, and gets its source from the environment.
func ServeAsSource() bool {
	if os.Getenv(sourceVariable) == "" {
		return false
	}
	framework.Run("bench", fx.Supply(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))))
	return true
}

// killSource has a service move n entries into a queue, and kills it after each quarter. The
// clock includes each start of the service.
func killSource(r *rig, n int) {
	publisher := must(redisstream.NewPublisher(redisstream.PublisherConfig{Client: r.admin}, nil))
	for i := range n {
		m := watermill.NewMessage(strconv.Itoa(i), body)
		m.Metadata.Set("name", "OrderPlaced")
		harness.Must(publisher.Publish(sourceStream, m))
	}
	r.send(in, body, 1) // creates the queue, so that its depth can be read
	must(r.client.Admin().Purge(ctx, in, ""))

	kills := 0
	r.rate("entries/s", n, func() {
		for part := 1; part <= sourceKills+1; part++ {
			kill := r.startSource()
			r.awaitReady(n * part / (sourceKills + 1))
			kill()
			if r.ready() < n {
				kills++
			}
		}
	})
	r.metrics["kills with entries left"] = float64(kills)

	next := 0
	for m, err := range r.client.Browse(ctx, in, "") {
		harness.Must(err)
		if uuid := m.Properties["_watermill_message_uuid"]; uuid != strconv.Itoa(next) || m.Type != "OrderPlaced" || len(m.Body) != len(body) {
			panic(fmt.Sprintf("message %d is the entry %v, of type %q with %d bytes", next, uuid, m.Type, len(m.Body)))
		}
		next++
	}
	expect("messages", next, n)
	expect("entries left in the stream", int(must(r.admin.XLen(ctx, sourceStream).Result())), n)
	r.metrics["once and in order"] = float64(next)
}

// startSource returns a function that ends the process with SIGKILL.
func (r *rig) startSource() (kill func()) {
	cmd := exec.Command(must(os.Executable()))
	cmd.Stderr, cmd.Env = os.Stderr, append(os.Environ(),
		sourceVariable+"=1",
		"EILBOTE_URL=redis://"+r.admin.Options().Addr,
		"EILBOTE_SOURCES__ORDERS__STREAM="+sourceStream,
		"EILBOTE_SOURCES__ORDERS__DESTINATION="+in.Name(),
		"EILBOTE_SOURCES__ORDERS__PRESET=watermill",
	)
	harness.Must(cmd.Start())
	return func() {
		harness.Must(cmd.Process.Kill())
		_ = cmd.Wait() // it reports the kill
	}
}

func (r *rig) ready() int {
	return int(must(r.client.Admin().Depth(ctx, in, "")).Ready)
}

// awaitReady gives up after a minute, and leaves the verdict to the count of messages.
func (r *rig) awaitReady(n int) {
	for deadline := time.Now().Add(time.Minute); r.ready() < n && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
}
