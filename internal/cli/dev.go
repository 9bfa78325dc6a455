package cli

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/eilbote/eilbote/console"
	"github.com/eilbote/eilbote/internal/embedded"
	"github.com/eilbote/eilbote/internal/gateway"
	"github.com/eilbote/eilbote/internal/settings"
)

func (a *app) dev() *cobra.Command {
	var listen, brokerListen string
	retain := retainFlag(time.Hour)
	cmd := &cobra.Command{
		Use: "dev", Short: "Run a broker in memory, with the console and a gateway, for local processes to share", Args: cobra.NoArgs,
		Long: "Run a broker in memory, with the console and a STOMP gateway, for local processes to share.\n\nAll listen on loopback only, without a password. Messages end with this process.",
	}
	cmd.Flags().StringVar(&brokerListen, "broker", "127.0.0.1:6390", "the broker's `address`")
	cmd.Flags().StringVar(&listen, "listen", consoleAddress, "the console's `address`")
	stomp := devGateway{flags: cmd.Flags()}
	stomp.register()
	cmd.Flags().Var(&retain, "retain", "the default `duration` for which the namespace's queues and topics keep their history, or off")
	cmd.RunE = a.local(func(ctx context.Context, _ []string) error {
		if a.url != "" {
			return invalid("dev runs a broker of its own: leave out --url, or use 'eilbote console'")
		}
		brokerAddress, badBroker := resolveLoopback("--broker", brokerListen)
		address, badConsole := resolveLoopback("--listen", listen)
		process, badSettings := a.configure((*settings.Settings).ApplyIsolated)
		if err := cmp.Or(badBroker, badConsole, badSettings, stomp.check()); err != nil {
			return err
		}
		instance, err := embedded.Start(brokerAddress.String(), "")
		if err != nil {
			return fmt.Errorf("%w: choose another address with --broker", err)
		}
		defer instance.Close()
		config := process.Broker
		config.URL = instance.URL()
		if config.Retain != 0 && !cmd.Flags().Changed("retain") {
			retain = retainFlag(config.Retain)
		}
		config.Retain = time.Duration(retain)
		s, err := open(ctx, config)
		if err != nil {
			return err
		}
		defer s.close(ctx)
		if err := s.admin.SetDefaultRetain(ctx, time.Duration(retain)); err != nil {
			return err
		}
		at := map[string]string{"url": config.URL}
		server := gateway.New(s.client, gateway.Config{})
		defer server.Shutdown(ended(ctx))
		if err := stomp.serve(a, server, at); err != nil {
			return err
		}
		return serve(ctx, address, a.consoleHandler(s, console.Config{}), func(url string) error {
			const text = "The broker keeps its messages in memory until you press Ctrl-C. In other shells:\n\n  export EILBOTE_URL=%s\n\nThe console is at %s%s"
			at["console"] = url
			return cmp.Or(a.report(at, text, config.URL, url, gatewayLines(at)), a.out.Flush())
		})
	})
	return cmd
}

func resolveLoopback(flag, text string) (*net.TCPAddr, error) {
	address, err := resolve(flag, text)
	if err == nil && !address.IP.IsLoopback() {
		err = invalid("%s %s is not loopback, and dev has no password: use 127.0.0.1, or Redis with 'eilbote console'", flag, text)
	}
	return address, err
}

// ended returns a context that has ended.
func ended(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	return ctx
}

// A devGateway is the flags of dev for its gateway.
type devGateway struct {
	flags     *pflag.FlagSet
	addresses map[string]*net.TCPAddr // by the names of the flags
}

func (g *devGateway) register() {
	g.flags.String("stomp", stompAddress, "the gateway's `address`; empty for none")
	g.flags.String("websocket", "127.0.0.1:61614", "the gateway's `address` for WebSockets; empty for none")
}

func (g *devGateway) check() (err error) {
	g.addresses = map[string]*net.TCPAddr{}
	for _, name := range []string{"stomp", "websocket"} {
		if text := g.flags.Lookup(name).Value.String(); text != "" && err == nil {
			g.addresses[name], err = resolveLoopback("--"+name, text)
		}
	}
	return err
}

// serve adds the gateway's addresses to at. It does without a default address that is taken, as by a second dev.
func (g *devGateway) serve(a *app, server *gateway.Server, at map[string]string) error {
	for name, serve := range map[string]func(net.Listener){"stomp": server.ServeTCP, "websocket": server.ServeWebSocket} {
		if g.addresses[name] == nil {
			continue
		}
		l, err := net.ListenTCP("tcp", g.addresses[name])
		switch {
		case err == nil:
			at[name] = l.Addr().String()
			serve(l)
		case g.flags.Changed(name):
			return fmt.Errorf("%w: choose another address with --%s", err, name)
		default:
			a.note("warning: %v: choose another address with --%s", err, name)
		}
	}
	return nil
}
