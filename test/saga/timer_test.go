package saga_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/internal/doctor"
	"github.com/eilbote/eilbote/internal/testenv/rig"
	"github.com/eilbote/eilbote/saga"
)

func TestATimerThatIsOnItsWayCanStillBeCancelledOrReplaced(t *testing.T) {
	inWorlds(t, func(t *testing.T, w world) {
		r := w.run(saga.Config{}, noteTimer("cancelled"), noteTimer("replaced"), noteTimer("kept"),
			onStart(func(_ context.Context, i *instance, _ *rig.Delivery) error {
				for _, name := range []string{"cancelled", "replaced", "kept"} {
					i.SetTimer(name, 0)
				}
				return nil
			}),
			onEvent(noting(func(_ context.Context, i *instance, d *rig.Delivery) error {
				i.CancelTimer("cancelled")
				i.SetTimer("replaced", time.Hour)
				if d.Body == "end" {
					i.End("done")
				}
				return nil
			})))
		require.NoError(t, w.Admin.Pause(w.Context(), ownQueue, ""))
		w.Send(starts, "", forKey("a"))
		w.AwaitDepth(ownQueue, "", broker.Depth{Ready: 3})
		w.Send(events, "change", forKey("a"))
		r.awaitSeen("a", "change")
		require.NoError(t, w.Admin.Resume(w.Context(), ownQueue, ""))
		w.awaitResults("ignored", 2)
		r.awaitSeen("a", "change", "timer kept")
		w.AwaitRelayed()
		require.Equal(t, []string{"replaced/a"}, w.TimerNames(ownQueue))

		w.Send(events, "end", forKey("a"))
		w.AwaitEmpty(ownQueue, "")
	})
}

func TestAnInstanceWhoseTimerDoesNotComeIsStuck(t *testing.T) {
	inWorlds(t, func(t *testing.T, w world) {
		r := w.run(saga.Config{MaxWait: 50 * time.Millisecond}, noteTimer("soon"), noteTimer("later"),
			onStart(func(_ context.Context, i *instance, d *rig.Delivery) error {
				i.SetTimer("later", time.Hour)
				if d.Body == "soon" {
					i.SetTimer("soon", 0)
				}
				return nil
			}))
		require.NoError(t, w.Admin.Pause(w.Context(), ownQueue, ""))
		w.Send(starts, "", forKey("patient"))
		w.Send(starts, "soon", forKey("lost"))
		w.AwaitDepth(ownQueue, "", broker.Depth{Ready: 1})
		_, err := w.Admin.Purge(w.Context(), ownQueue, "")
		require.NoError(t, err)
		w.Send(starts, "soon", forKey("slow"))
		w.awaitStuck("lost", "slow")

		require.NoError(t, w.Admin.Resume(w.Context(), ownQueue, ""))
		r.awaitSeen("slow", "timer soon")
		w.awaitStuck("lost")
		detail := w.ask(admin.SagaQuestion{Show: "lost"}).Detail
		require.Equal(t, []bool{true, false, true}, []bool{detail.Stuck, detail.Timers[0].Stuck, detail.Timers[1].Stuck})
		finding := w.AwaitFinding(doctor.StuckSaga)
		require.Contains(t, finding.Problem, `"lost": its timer "soon" is overdue`)
		require.Equal(t, doctor.Remedy{Action: doctor.ListStuck, Saga: ownQueue.Name()}, finding.Remedy)

		w.ask(admin.SagaQuestion{End: "lost", Outcome: "aborted"})
		w.awaitStuck()
	})
}
