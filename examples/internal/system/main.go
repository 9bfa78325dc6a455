package system

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
)

// Main calls run with a directory that is removed afterwards and a context that ends on an interrupt. It logs from
// level up, and exits with status 1 if run fails.
func Main(level slog.Level, run func(ctx context.Context, dir string) error) {
	slog.SetLogLoggerLevel(level)
	if err := inScratch(run); err != nil {
		fmt.Fprintln(os.Stderr, "FAILED:", err)
		os.Exit(1)
	}
}

func inScratch(run func(ctx context.Context, dir string) error) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "eilbote-example-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	return run(ctx, dir)
}
