package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/eilbote/eilbote/console"
)

const (
	tokenVariable  = "EILBOTE_CONSOLE_TOKEN" //nolint:gosec // the name, not the token
	consoleAddress = "127.0.0.1:8080"
)

func (a *app) console() *cobra.Command {
	var listen string
	var config console.Config
	cmd := &cobra.Command{
		Use: "console", Short: "Serve the web console", Args: cobra.NoArgs,
		Long: "Serve the web console until interrupted.\n\nAnywhere but on loopback it needs a token. It speaks plain HTTP: put TLS in front of it.",
	}
	flags := cmd.Flags()
	flags.StringVar(&listen, "listen", consoleAddress, "the `address` to listen on")
	flags.StringVar(&config.Token, "token", "", "the `secret` that visitors need; "+tokenVariable+" keeps it out of the process list")
	flags.BoolVar(&config.ReadOnly, "read-only", false, "refuse every change")
	flags.StringSliceVar(&config.Hosts, "host", nil, "a `name` under which browsers reach the console; may be repeated")
	cmd.RunE = a.local(func(ctx context.Context, _ []string) error {
		config.Token = cmp.Or(config.Token, os.Getenv(tokenVariable))
		address, err := resolve("--listen", listen)
		if err != nil {
			return err
		}
		if !address.IP.IsLoopback() && config.Token == "" {
			return invalid("--listen %s is not loopback, so anyone who reaches it could read and drop messages: set %s or --token", listen, tokenVariable)
		}
		s, err := a.connect(ctx)
		if err != nil {
			return err
		}
		defer s.close(ctx)
		return serve(ctx, address, a.consoleHandler(s, config), func(url string) error {
			return cmp.Or(a.report(map[string]string{"console": url}, "The console is at %s", url), a.out.Flush())
		})
	})
	return cmd
}

// consoleHandler returns the console, and lets the client log what a server should: each change
// that an operator makes, and outages.
func (a *app) consoleHandler(s *session, config console.Config) http.Handler {
	a.logLevel.Set(slog.LevelInfo)
	return console.Handler(s.client, config)
}

// resolve looks an address up once, so that the address that is checked is the one listened on.
func resolve(flag, text string) (*net.TCPAddr, error) {
	address, err := net.ResolveTCPAddr("tcp", text)
	if err != nil {
		return nil, invalid("%s: %w: write host:port, such as %s", flag, err, consoleAddress)
	}
	return address, nil
}

// serve calls ready once it listens, and serves until ctx ends.
func serve(ctx context.Context, address *net.TCPAddr, handler http.Handler, ready func(url string) error) error {
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return fmt.Errorf("%w: choose another address with --listen", err)
	}
	if err := ready("http://" + listener.Addr().String() + "/"); err != nil {
		return errors.Join(err, listener.Close())
	}
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		BaseContext: func(net.Listener) context.Context { return ctx }, // so that event streams end too
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	stopping, cancel := linger(ctx)
	defer cancel()
	if server.Shutdown(stopping) != nil {
		return server.Close()
	}
	return nil
}
