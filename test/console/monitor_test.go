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
	// The small queues together cost more than one call may. Reading the large one earns a rest of minutes.
	large := message.Queue("large")
	s.SendEach(large, make([]string, 2000), func(i int) []message.Option { return []message.Option{message.WithTimer(fmt.Sprint(i)), yearly} })
	for i := range 210 {
		s.Send(message.Queue(fmt.Sprint("small", i)), "", message.WithTimer("0"), message.WithDelay(time.Hour))
	}
	setPaused := func(paused bool) {
		_, err := operator.SetTimerPaused(s.Context(), large, "0", paused)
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
	setPaused(true)
	kinds := poll()
	require.Equal(t, []int{0, 1}, []int{kinds[doctor.PausedTimer], kinds[doctor.Unexamined]}, "the large queue has to wait, and a finding says so")
	kinds = poll()
	require.Equal(t, []int{1, 0}, []int{kinds[doctor.PausedTimer], kinds[doctor.Unexamined]})

	setPaused(false)
	require.Equal(t, 1, poll()[doctor.PausedTimer], "it is not read again so soon")
	monitor.Forget(large)
	require.Zero(t, poll()[doctor.PausedTimer])
}
