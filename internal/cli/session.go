package cli

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/address"
	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/internal/embedded"
	"github.com/eilbote/eilbote/internal/engine"
	"github.com/eilbote/eilbote/internal/settings"
)

const (
	openTimeout = 10 * time.Second
	// grace is how long a call that is under way may outlast an interrupt, so
	// that its outcome is known.
	grace = 5 * time.Second
)

// A session is a connection to the brokers.
type session struct {
	client *broker.Client
	engine *engine.Client
	admin  *admin.Admin
}

// configure reads the settings with one of their Apply methods, and then the flags.
func (a *app) configure(apply func(*settings.Settings, settings.Process) (settings.Process, error)) (settings.Process, error) {
	// An invalid environment variable is no error if a flag overrides it.
	environ := slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return (a.url != "" && strings.HasPrefix(pair, "EILBOTE_URL=")) || (a.namespace != "" && strings.HasPrefix(pair, "EILBOTE_NAMESPACE="))
	})
	written, err := settings.Load(a.config, environ)
	if err != nil {
		return settings.Process{}, invalid("%w", err)
	}
	process, err := apply(written, settings.Process{})
	for _, warning := range written.Warnings() {
		a.note("warning: %s", warning)
	}
	if err == nil && a.namespace != "" {
		err = address.CheckName("namespace", a.namespace)
	}
	if err != nil {
		return settings.Process{}, invalid("%w", err)
	}
	config := &process.Broker
	config.URL, config.Namespace = cmp.Or(a.url, config.URL), cmp.Or(a.namespace, config.Namespace)
	// Warnings about the server are for doctor, not for every command.
	a.logLevel.Set(slog.LevelError)
	config.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: &a.logLevel}))
	return process, nil
}

// configureShared is configure for a broker that other processes use too.
func (a *app) configureShared() (settings.Process, error) {
	process, err := a.configure((*settings.Settings).Apply)
	switch {
	case err != nil:
	case process.Broker.URL == "":
		err = invalid("no broker is set: pass --url redis://host:port, set EILBOTE_URL, or write url in eilbote.yaml ('eilbote dev' runs one)")
	case strings.EqualFold(process.Broker.URL, embedded.URL):
		err = invalid("an embedded broker is out of any other process's reach: run 'eilbote dev', and give its URL to the services and to this command")
	}
	return process, err
}

func (a *app) connect(ctx context.Context) (*session, error) {
	process, err := a.configureShared()
	if err != nil {
		return nil, err
	}
	return open(ctx, process.Broker)
}

func open(ctx context.Context, config broker.Config) (*session, error) {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	client, err := broker.Open(ctx, config)
	if err != nil {
		return nil, failure(exitUnreachable, "%w", err)
	}
	s := &session{client: client, engine: (*engine.Client)(client), admin: (*admin.Admin)(client)}
	s.engine.SetApp("eilbote")
	return s, nil
}

func (s *session) close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	_ = s.client.Close(ctx) // the command has had its result, and leases clean up the rest
}

// linger returns a context that ends a grace period after ctx.
func linger(ctx context.Context) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return longer, func() { stop(); cancel() }
}
