package console_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/internal/doctor"
	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/internal/testenv/rig"
	"github.com/eilbote/eilbote/message"
)

func TestPolledFindingsAreReadAFewAtATimeAndKept(t *testing.T) {
	t.Parallel()
	testenv.Slow(t, testenv.Volume)
	s := rig.Open(t, testenv.Redis(t))
	operator := (*admin.Admin)(s.Client)
	// Each has one paused schedule. Reading the large one costs as much as one call may, and earns a rest of minutes.
	large, small := message.Queue("large"), message.Queue("small")
	s.SendEach(large, make([]string, 14_000), func(i int) []message.Option { return []message.Option{message.WithTimer(fmt.Sprint(i)), yearly} })
	for i := range 50 {
		s.Send(message.Queue(fmt.Sprint("other", i)), "", message.WithTimer("0"), message.WithDelay(time.Hour))
	}
	setPaused := func(d message.Destination, paused bool) {
		_, err := operator.SetTimerPaused(s.Context(), d, "0", paused)
		require.NoError(t, err)
	}
	var monitor doctor.Monitor
	poll := func() map[doctor.Kind]int {
		figures, err := doctor.Glance(s.Context(), operator)
		require.NoError(t, err)
		findings, err := monitor.Examine(s.Context(), operator, figures)
		require.NoError(t, err)
		kinds := map[doctor.Kind]int{}
		for _, f := range findings {
			kinds[f.Kind]++
		}
		return kinds
	}
	setPaused(large, true)
	require.Equal(t, 1, poll()[doctor.PausedTimer])

	setPaused(large, false)
	require.Equal(t, 1, poll()[doctor.PausedTimer], "the large queue is not read again so soon")

	s.Send(small, "", message.WithTimer("0"), yearly)
	setPaused(small, true)
	monitor.Forget(large)
	kinds := poll()
	require.Equal(t, []int{0, 1}, []int{kinds[doctor.PausedTimer], kinds[doctor.Unexamined]}, "the changed queue comes first, and the new one has to wait")
	kinds = poll()
	require.Equal(t, []int{1, 0}, []int{kinds[doctor.PausedTimer], kinds[doctor.Unexamined]})
}
