package progress_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/internal/testenv/rig"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

func TestLargeMessagesSlowOnlyThemselves(t *testing.T) {
	t.Parallel()
	const small = 3000
	queue, large, tomorrow := message.Queue("mixed"), strings.Repeat("x", 5<<20), message.WithDelay(24*time.Hour)
	for name, prepare := range map[string]func(*rig.Site){
		"one has ended": func(s *rig.Site) {
			s.Send(queue, "small", tomorrow)
			s.Send(queue, large)
			s.Take(queue, "", 1)
		},
		"one waits": func(s *rig.Site) { s.Send(queue, large, tomorrow) },
		"four wait": func(s *rig.Site) { s.SendAll(queue, []string{large, large, large, large}, tomorrow) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := testenv.Redis(t)
			proxy, proxied := testenv.Proxy(t, url)
			s := rig.Open(t, url)
			prepare(s)
			waiting := s.Depth(queue, "").Waiting
			s.SendAll(queue, rig.Numbers(0, small))

			peer := s.Peer(rig.Via(proxied))
			browsed := len(peer.Browse(queue))
			require.GreaterOrEqual(t, browsed, small)
			peer.Handle(listener.Activation{Destination: queue, Concurrency: 64}, func(context.Context, *rig.Delivery) error { return nil })
			s.AwaitDepth(queue, "", broker.Depth{Waiting: waiting})
			require.Less(t, proxy.RoundTrips(), int64(small/3), "a read for each message would take twice as many as there are messages")
		})
	}
}
