package apptest_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/framework"
	"github.com/eilbote/eilbote/framework/apptest"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

var reminders, mails = message.Queue("Reminders"), message.Queue("Mails")

// Remind is the handler under test.
type Remind struct{ client *broker.Client }

func NewRemind(client *broker.Client) *Remind { return &Remind{client: client} }

func (*Remind) Activation() listener.Activation { return listener.Activation{Destination: reminders} }

func (h *Remind) OnMessage(ctx context.Context, d *listener.Delivery[string]) error {
	_, err := h.client.Send(ctx, mails, "Remember to "+d.Body)
	return err
}

func TestReminderIsMailedADayLater(t *testing.T) {
	t.Parallel()
	app := apptest.Start(t, framework.Handler[*Remind](NewRemind))

	app.Send(reminders, "pay", message.WithDelay(24*time.Hour))
	app.Settle()
	require.Empty(t, app.Sent(mails))

	app.Advance(24 * time.Hour)
	require.Len(t, app.Sent(mails), 1)
}

// A test sends, moves the clock, and looks at what the service has sent.
func Example() {
	var t *testing.T // the test's own
	app := apptest.Start(t, framework.Handler[*Remind](NewRemind))

	app.Send(reminders, "pay", message.WithDelay(24*time.Hour))
	app.Advance(24 * time.Hour)

	require.Equal(t, "Remember to pay", string(app.Sent(mails)[0].Body))
}
