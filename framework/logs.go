package framework

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"reflect"

	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/otel"
	"go.uber.org/fx/fxevent"

	"github.com/eilbote/eilbote/internal/telemetry"
)

// fxLog writes fx's events at debug level. It holds back those that come
// before the app's logger exists.
type fxLog struct {
	early []fxevent.Event
	to    *fxevent.SlogLogger
}

func (f *fxLog) LogEvent(event fxevent.Event) {
	if f.to == nil {
		f.early = append(f.early, event)
		return
	}
	f.to.LogEvent(event)
}

func (f *fxLog) connect(logger *slog.Logger) {
	f.to = &fxevent.SlogLogger{Logger: logger}
	f.to.UseLogLevel(slog.LevelDebug)
	f.to.UseErrorLevel(slog.LevelDebug) // Run reports the error, more plainly
	for _, event := range f.early {
		f.to.LogEvent(event)
	}
	f.early = nil
}

func setGlobalLoggers(logger *slog.Logger) {
	output, flags := log.Writer(), log.Flags()
	slog.SetDefault(logger)
	if writesToPackageLog(telemetry.Undecorated(logger)) {
		// SetDefault has just pointed package log at this logger, which would
		// deadlock on writing to itself.
		log.SetOutput(output)
		log.SetFlags(flags)
	}
	redis.SetLogger(redisLog{logger})
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { logger.Warn("telemetry failed", "error", err) }))
}

// writesToPackageLog recognises the handler that slog starts with.
func writesToPackageLog(h slog.Handler) bool {
	return reflect.TypeOf(h).String() == "*slog.defaultHandler"
}

// redisLog takes go-redis's notes on dials and failovers. The client reports
// what matters of those itself.
type redisLog struct{ to *slog.Logger }

func (l redisLog) Printf(ctx context.Context, format string, args ...any) {
	if l.to.Enabled(ctx, slog.LevelDebug) {
		l.to.DebugContext(ctx, fmt.Sprintf(format, args...))
	}
}
