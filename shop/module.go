// Package shop takes orders over HTTP, publishes them, and follows what billing and shipping make of them.
//
// It is a skeleton to copy: internal/core holds the business rules and knows nothing of messaging, HTTP or SQL, the
// packages beside it are adapters, and this file wires them together.
package shop

import (
	"go.uber.org/fx"

	"github.com/eilbote/eilbote/framework"
	"github.com/eilbote/eilbote/shop/internal/core"
	"github.com/eilbote/eilbote/shop/internal/handlers"
	"github.com/eilbote/eilbote/shop/internal/store"
	"github.com/eilbote/eilbote/shop/internal/web"
)

// Module is the shop. The program that runs it provides a *tx.Database, which Module migrates at start-up, and a
// net.Listener, on which Module serves the page and the API until it stops.
var Module = fx.Module("shop",
	fx.Provide(
		core.NewOrders,
		core.NewWatchers,
		web.NewServer,
		fx.Annotate(store.New, fx.As(fx.Self()), fx.As(new(core.Store))),
		fx.Annotate(handlers.NewPublisher, fx.As(new(core.Publisher))),
	),
	fx.Invoke(func(life fx.Lifecycle, s *store.Store, server *web.Server) {
		life.Append(fx.StartHook(s.Migrate))
		life.Append(fx.StartStopHook(server.Start, server.Stop))
	}),

	framework.Configure(func(c *framework.Config) { handlers.DeclareSubscriptions(&c.Config) }),
	framework.Handler[*handlers.TrackOrder](handlers.NewTrackOrder),
	framework.Handler[*handlers.KeepLabel](handlers.NewKeepLabel),
	framework.Handler[*handlers.WakeWatchers](handlers.NewWakeWatchers),
	framework.Handler[*handlers.ReportStatus](handlers.NewReportStatus),
)
