package framework_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"time"

	"go.uber.org/fx"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/framework"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

var Signups = message.Queue("Signups")

type Greet struct{ log *slog.Logger }

func NewGreet(log *slog.Logger) *Greet { return &Greet{log} }

func (*Greet) Activation() listener.Activation {
	return listener.Activation{Destination: Signups}
}

func (h *Greet) OnMessage(ctx context.Context, d *listener.Delivery[string]) error {
	h.log.InfoContext(ctx, "welcome", "name", d.Body)
	return nil
}

// Run is a whole main function. The broker comes from EILBOTE_URL or eilbote.yaml.
func ExampleRun() {
	framework.Run("greeter",
		fx.Supply(slog.New(slog.NewJSONHandler(os.Stderr, nil))),
		framework.Handler[*Greet](NewGreet),
	)
}

// Module puts the service into an fx application of your own.
func ExampleModule() {
	ctx, handled := context.Background(), make(chan string)
	report := func(ctx context.Context, call listener.Call, next func(context.Context) error) error {
		err := next(ctx)
		handled <- call.Listener + " handled " + string(call.Messages[0].Body)
		return err
	}

	var client *broker.Client
	app := fx.New(
		framework.Module("greeter",
			framework.Configure(func(c *framework.Config) { c.URL = "embedded" }),
			framework.Handler[*Greet](NewGreet),
			framework.Intercept(report),
		),
		fx.Populate(&client),
		fx.NopLogger,
	)
	if err := app.Start(ctx); err != nil {
		log.Fatal(err)
	}
	if _, err := client.Send(ctx, Signups, "Ada"); err != nil {
		log.Fatal(err)
	}
	fmt.Println(<-handled)
	if err := app.Stop(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: Greet handled Ada
}

// One type serves two queues, under two names.
func ExampleHandler() {
	framework.Run("greeter",
		framework.Handler[*Greet](NewGreet),
		framework.Handler[*Greet](NewGreet, listener.Activation{Name: "GreetGuests", Destination: message.Queue("Guests")}),
	)
}

// Configure sets what the settings file and the environment may still override.
func ExampleConfigure() {
	framework.Run("greeter",
		framework.Handler[*Greet](NewGreet),
		framework.Configure(func(c *framework.Config) {
			c.AdminAddress = ":9090"
			c.Destinations["Signups"] = broker.DestinationConfig{MaxMessages: 100_000}
			c.Listeners["Greet"] = listener.Activation{Timeout: 5 * time.Second}
		}),
	)
}
