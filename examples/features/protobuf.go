package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

// Protobuf is a message.Codec. Receivers list it in broker.Config.Codecs.
type Protobuf struct{}

// ContentType is how a receiver picks this codec.
func (Protobuf) ContentType() string { return "application/x-protobuf" }

// Marshal encodes a proto.Message.
func (Protobuf) Marshal(body any) ([]byte, error) {
	if m, ok := body.(proto.Message); ok {
		return proto.Marshal(m)
	}
	return nil, fmt.Errorf("%T is no protobuf message", body)
}

// Unmarshal decodes into a proto.Message.
func (Protobuf) Unmarshal(data []byte, into any) error {
	if m, ok := into.(proto.Message); ok {
		return proto.Unmarshal(data, m)
	}
	return fmt.Errorf("%T is no protobuf message", into)
}

var laps = message.Queue("Laps")

type timeLap struct{ lines chan<- string }

func (timeLap) Activation() listener.Activation { return listener.Activation{Destination: laps} }

func (h timeLap) OnMessage(_ context.Context, d *listener.Delivery[*durationpb.Duration]) error {
	h.lines <- fmt.Sprint("a lap of ", d.Body.AsDuration())
	return nil
}

func showProtobuf(ctx context.Context, client *broker.Client, out io.Writer) error {
	producer := client.Producer(laps, message.WithCodec(Protobuf{}))
	if _, err := producer.Send(ctx, durationpb.New(83*time.Second)); err != nil {
		return err
	}
	lines := make(chan string, 1)
	return whileListening(ctx, client, func() error { return report(ctx, out, lines, 1) }, listener.Bind(timeLap{lines}))
}
