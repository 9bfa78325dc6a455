package servers

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

const natsVersion = "v2.15.3"

// NATSConfig describes a NATS server with JetStream.
type NATSConfig struct {
	// SyncAlways has file storage sync each write. The default is every two minutes.
	SyncAlways bool
}

// NATS is a running server, which the benchmark measures as a peer.
type NATS struct{ *process }

// StartNATS starts a server and waits until it listens. The first call builds it into the user's cache folder.
func StartNATS(ctx context.Context, c NATSConfig) (*NATS, error) {
	program, err := installNATS(ctx)
	if err != nil {
		return nil, err
	}
	p, err := newProcess(syscall.SIGKILL)
	if err != nil {
		return nil, err
	}
	interval := "2m"
	if c.SyncAlways {
		interval = "always"
	}
	text := fmt.Appendf(nil, "listen: %q\njetstream { store_dir: %q, sync_interval: %q }\n", p.Addr(), p.dir, interval)
	p.command = []string{program, "--config", "nats.conf"}
	p.ready = func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.Addr())
		if err != nil {
			return err
		}
		return conn.Close()
	}
	if err = os.WriteFile(filepath.Join(p.dir, "nats.conf"), text, 0o600); err == nil {
		err = p.Restart(ctx)
	}
	if err != nil {
		p.Stop()
		return nil, err
	}
	return &NATS{p}, nil
}

func installNATS(ctx context.Context) (program string, err error) {
	program = filepath.Join(cacheFolder("tools"), "nats-server@"+natsVersion, "nats-server")
	if _, err := os.Stat(program); err == nil {
		return program, nil
	}
	cmd := exec.CommandContext(ctx, "go", "install", "github.com/nats-io/nats-server/v2@"+natsVersion)
	cmd.Env = append(os.Environ(), "GOBIN="+filepath.Dir(program), "GOFLAGS=") // flags meant for our code must not slow a peer
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("install nats-server %s: %w\n%s", natsVersion, err, out)
	}
	return program, nil
}

// Pid returns the ID of the server's process.
func (n *NATS) Pid() int { return n.running.Pid }
