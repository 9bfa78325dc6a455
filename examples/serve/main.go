// Command serve runs the three services, the simulated warehouse, the shop page and the console in one process, until
// it is interrupted. Its data ends with it.
//
// It uses the embedded broker unless EILBOTE_URL is set.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/eilbote/eilbote/examples/internal/system"
)

func main() {
	port := flag.String("port", "8080", "the port on 127.0.0.1; 0 takes a free one")
	flag.Parse()
	system.Main(slog.LevelWarn, func(ctx context.Context, dir string) error { return run(ctx, *port, dir) })
}

func run(ctx context.Context, port, dir string) (err error) {
	// Loopback only, because neither the console nor billing's switch asks for a token here.
	socket, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort("127.0.0.1", port))
	if err != nil {
		return fmt.Errorf("%w; choose another with -port", err)
	}
	defer socket.Close()

	services, err := system.Start(ctx, system.Config{Dir: dir})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, services.Stop(ctx)) }()

	handler, err := routes(services)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()

	fmt.Printf("\n  Shop     http://%[1]s/\n  Console  http://%[1]s/console/\n\nCtrl-C stops everything.\n", socket.Addr())
	if err := server.Serve(socket); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
