package chaos

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/test/internal/chaos/check"
	"github.com/eilbote/eilbote/test/internal/chaos/protocol"
)

const (
	// A run with trimmed journals lets each busy one keep so many bytes for each of its messages.
	journalBytesPerMessage = 16
	// mostBytesPerStory is over twice what an order takes in a journal, which is trimmed by whole segments.
	mostBytesPerStory = 600
)

// journalBytes bounds the journals through which every message passes. It is 0 if they are kept whole.
func (r *run) journalBytes() int64 {
	if !r.TrimJournals {
		return 0
	}
	return max(1<<20, journalBytesPerMessage*int64(r.Messages))
}

// eachRecord goes through what Eilbote has retained of the orders.
func (r *run) eachRecord(ctx context.Context, do func(broker.Record, protocol.Order)) (err error) {
	client, err := broker.Open(ctx, broker.Config{URL: r.broker.url, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, client.Close(ctx)) }()
	for record, err := range client.Admin().History(ctx, "") {
		if err != nil {
			return err
		}
		if !bytes.HasPrefix(record.Body, []byte(`{"order":`)) {
			continue
		}
		var o protocol.Order
		if err := json.Unmarshal(record.Body, &o); err != nil {
			return fmt.Errorf("message %s: %w", record.ID, err)
		}
		do(record, o)
	}
	return nil
}

// journal puts the records into the checker's terms.
func (r *run) journal(ctx context.Context) (*check.Journal, error) {
	j := &check.Journal{Entrance: string(protocol.Router), Stories: map[string][]check.Story{}}
	if r.TrimJournals {
		j.Trimmed = []string{string(protocol.Router), string(protocol.Ledger), string(protocol.Archive), protocol.DeadStage}
		j.WholeFrom = r.firstAmongLast(r.journalBytes() / mostBytesPerStory)
		r.progress("the busiest journals are trimmed, and must be whole from order %d of %d", j.WholeFrom, r.numbered.Load())
	}
	return j, r.eachRecord(ctx, func(record broker.Record, o protocol.Order) {
		destination := record.Destination.Name()
		if destination == protocol.SagaQueue || (destination == protocol.Charges && o.Saga != protocol.Declined) {
			return // their effects are a saga's steps, which have their own check
		}
		stage, end := stageOf(destination, o)
		story := check.Story{Number: o.Number}
		for _, outcome := range record.Outcomes {
			switch {
			case outcome.Result == "failed" && story.Ended == nil:
				story.Failed = append(story.Failed, outcome.Attempt)
			case outcome.Result == end:
				story.Ended = append(story.Ended, outcome.Attempt)
			default:
				story.Other = append(story.Other, outcome.Result)
			}
		}
		j.Stories[stage] = append(j.Stories[stage], story)
	})
}

// stageOf returns where an order in a destination takes effect, and the result that it must end with.
func stageOf(destination string, o protocol.Order) (stage, end string) {
	if (destination == protocol.Routed && o.Rejected) || destination == protocol.Charges {
		return protocol.DeadStage, "dead"
	}
	return map[string]string{
		protocol.Orders: string(protocol.Router), protocol.Routed: string(protocol.Ledger), protocol.Booked: string(protocol.Archive),
		protocol.Receipts: protocol.ReceiptStage, protocol.Alarms: o.Alarm, protocol.Sales: protocol.SagaStage,
	}[destination], "handled"
}

// showRecords logs what the journal says of the first few of some orders.
func (r *run) showRecords(ctx context.Context, numbers []int) error {
	if len(numbers) == 0 {
		return nil
	}
	return r.eachRecord(ctx, func(record broker.Record, o protocol.Order) {
		if slices.Contains(numbers[:min(3, len(numbers))], o.Number) {
			r.Logf("the journal has %s in %s as %s: %+v", record.Body, record.Destination, record.ID, record.Outcomes)
		}
	})
}
