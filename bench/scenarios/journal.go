package scenarios

import (
	"context"
	"fmt"
	"time"

	"github.com/eilbote/eilbote/bench/harness"
	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/internal/admin/history"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

// roomy retains more than any scenario sends.
var roomy = broker.DestinationConfig{Retain: 24 * time.Hour, RetainBytes: 4 << 30}

// retainedRelay relays without Retain, twice with it and again without, so that a drift of the
// machine's speed counts for both alike.
func retainedRelay(r *rig, n int) {
	relay := func(client *broker.Client) (seconds float64) {
		r.client = client
		r.sendAll(in, n)
		r.rate("relay/s", n, func() { r.drain(in, out, harness.Concurrency, n) })
		expect("messages relayed", int(must(client.Admin().Purge(ctx, out, ""))), n)
		return float64(n) / r.metrics["relay/s"]
	}
	plain, retaining := r.client, r.open(broker.Config{Namespace: "retained", Retain: time.Hour})
	without := relay(plain)
	with := relay(retaining) + relay(retaining)
	without += relay(plain)
	r.metrics["relay/s"], r.metrics["relay, × that without Retain"] = float64(2*n)/with, without/with

	handled := 0
	for record, err := range retaining.Admin().History(ctx, "") {
		harness.Must(err)
		if len(record.Outcomes) == 1 && record.Outcomes[0].Result == "handled" {
			handled++
		}
	}
	expect("messages that the journal has as handled", handled, 2*n)
}

// searchHistory looks for a conversation whose messages are spread evenly among n others, all handled.
func searchHistory(r *rig, n int) {
	const steps = 20
	defer r.watchScripts()()
	r.client = r.open(broker.Config{Retain: roomy.Retain, Destinations: map[string]broker.DestinationConfig{harness.In: roomy}})
	others := n / steps * steps
	last := r.converse(steps, func() { r.sendAll(in, n/steps) })
	r.drain(in, message.Destination{}, harness.Concurrency, others+steps)

	started := time.Now()
	own := r.handled(fmt.Sprintf("JMSMessageID = '%s'", last), nil)
	expect("messages with the ID", len(own), 1)
	conversation := r.handled(fmt.Sprintf("JMSXConversationID = '%s'", own[0].ConversationID), nil)
	r.metrics["conversation by a message's ID, ms"] = time.Since(started).Seconds() * 1000
	expect("messages in the conversation", len(conversation), 2*steps)

	var read int64
	var silence time.Duration
	started = time.Now()
	reported := started
	found := r.handled("step IS NOT NULL", func(messages int64) {
		read, silence, reported = messages, max(silence, time.Since(reported)), time.Now()
	})
	r.metrics["search by selector, s"] = time.Since(started).Seconds()
	r.metrics["longest wait for its progress, ms"] = max(silence, time.Since(reported)).Seconds() * 1000
	expect("messages that match", len(found), steps)
	expect("messages in the last report of progress", int(read), others+2*steps)
}

// converse runs a chain of handlers, of which each calls between and then sends one message to in.
// It returns the ID of the last of those.
func (r *rig) converse(steps int, between func()) (last string) {
	chain, done := message.Queue("chain"), newCounter(steps)
	step := 0
	stop := r.listen(r.client, listener.Activation{Destination: chain, Concurrency: 1}, func(ctx context.Context, _ *delivery) error {
		between()
		step++
		last = must(r.client.Send(ctx, in, body, message.WithProperty("step", step))).ID
		if step < steps {
			must(r.client.Send(ctx, chain, body))
		}
		done.add(1)
		return nil
	})
	must(r.client.Send(ctx, chain, body))
	done.wait()
	r.awaitDepth(chain, "", 0)
	stop()
	return last
}

// handled searches as the command line does. Each match must have one outcome.
func (r *rig) handled(selector string, progress func(int64)) (records []history.Record) {
	for record, err := range must((*admin.Admin)(r.client).History(ctx)).Select(ctx, selector, progress) {
		harness.Must(err)
		expect("outcomes of a message", len(record.Outcomes), 1)
		records = append(records, record)
	}
	return records
}
