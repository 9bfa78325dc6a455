package console

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/message"
)

func TestAStepThatFailsHalfwayTellsItsCountAndWhereToGoOn(t *testing.T) {
	outage := errors.New("the broker is out of reach")
	failAfter := func(n int64) (removalOutcome, error) {
		remove := remover(func(_ context.Context, _ message.Destination, search admin.Search, _ func(int64)) (admin.Removed, error) {
			return admin.Removed{Count: n, Step: admin.Step{Cursor: search.From}}, outage
		})
		return remove.step(t.Context(), destination{admin.Status{Destination: message.DMQ}}, removalStep{Selector: "TRUE", Cursor: "0.4.7-0"})
	}
	outcome, err := failAfter(200)
	require.NoError(t, err, "only an answer is counted by the page and logged as a change")
	require.Equal(t, removalOutcome{Count: 200, Next: "0.4.7-0", Error: outage.Error()}, outcome)

	_, err = failAfter(0)
	require.ErrorIs(t, err, outage)
}
