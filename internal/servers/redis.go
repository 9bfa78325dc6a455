package servers

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
)

// adminTimeout bounds one command of ours, and so the delay that a frozen server causes.
const adminTimeout = 3 * time.Second

// RedisConfig describes a Redis server. The zero value is any installed one, without persistence.
type RedisConfig struct {
	Flavour Flavour
	// Args are further arguments. Data survives a Restart with "--appendonly", "yes".
	// A password from "--requirepass" becomes part of the URL.
	Args []string
}

func (c RedisConfig) password() string {
	if i := slices.Index(c.Args, "--requirepass"); i >= 0 && i+1 < len(c.Args) {
		return c.Args[i+1]
	}
	return ""
}

// Redis is one running server.
type Redis struct {
	*process
	password string
}

// StartRedis starts a server and waits until it answers.
func StartRedis(ctx context.Context, c RedisConfig) (*Redis, error) { return startRedis(ctx, c) }

// startRedis puts settings in a file, which Sentinel rewrites, so that a node keeps its role over a restart.
func startRedis(ctx context.Context, c RedisConfig, settings ...string) (*Redis, error) {
	program, err := c.Flavour.Find()
	if err != nil {
		return nil, err
	}
	p, err := newProcess(syscall.SIGKILL)
	if err != nil {
		return nil, err
	}
	r := &Redis{process: p, password: c.password()}
	settings = append(settings, "bind "+loopback, "port "+p.port.String())
	if !slices.Contains(c.Args, "--sentinel") {
		settings = append(settings, `save ""`, "repl-diskless-sync-delay 0", fmt.Sprintf("masterauth %q", r.password))
	}
	file := filepath.Join(p.dir, "redis.conf")
	p.command, p.ready = append([]string{program, file}, c.Args...), r.answers
	if err = os.WriteFile(file, []byte(strings.Join(settings, "\n")+"\n"), 0o600); err == nil {
		err = r.Restart(ctx)
	}
	if err != nil {
		r.Stop()
		return nil, err
	}
	return r, nil
}

// URL returns the server's redis:// URL.
func (r *Redis) URL() string { return groupURL("redis", "", r.password, r) }

func groupURL(scheme, path, password string, nodes ...*Redis) string {
	var user string
	if password != "" {
		user = url.UserPassword("", password).String() + "@"
	}
	addrs := make([]string, len(nodes))
	for i, node := range nodes {
		addrs[i] = node.Addr()
	}
	return scheme + "://" + user + strings.Join(addrs, ",") + path
}

// Freeze suspends the server: connections stay open and nothing answers.
func (r *Redis) Freeze() error { return r.signal(syscall.SIGSTOP) }

// Thaw lets a frozen server run on.
func (r *Redis) Thaw() error { return r.signal(syscall.SIGCONT) }

func (r *Redis) signal(s syscall.Signal) error {
	if r.running == nil {
		return fmt.Errorf("the server on %s is not running", r.Addr())
	}
	return r.running.Signal(s)
}

// Do runs one command on a new connection, with RESP2 replies.
func (r *Redis) Do(ctx context.Context, args ...any) *redis.Cmd {
	cmd := redis.NewCmd(ctx, args...)
	r.run(ctx, cmd)
	return cmd
}

// run leaves the outcome in cmd. It dials by itself, because go-redis logs every failed dial.
func (r *Redis) run(ctx context.Context, cmd redis.Cmder) {
	conn, err := (&net.Dialer{Timeout: adminTimeout}).DialContext(ctx, "tcp", r.Addr())
	if err != nil {
		cmd.SetErr(err)
		return
	}
	defer conn.Close()
	client := redis.NewClient(&redis.Options{
		Dialer:   func(context.Context, string, string) (net.Conn, error) { return conn, nil },
		Addr:     r.Addr(),
		Password: r.password, Protocol: 2, DisableIdentity: true,
		MaxRetries: -1, ReadTimeout: adminTimeout, ContextTimeoutEnabled: true,
	})
	defer client.Close()
	cmd.SetErr(client.Process(ctx, cmd))
}

// answers accepts any reply but LOADING, for the server's own users may keep us out.
func (r *Redis) answers(ctx context.Context) error {
	err := r.Do(ctx, "ping").Err()
	if _, replied := errors.AsType[redis.Error](err); replied && !redis.HasErrorPrefix(err, "LOADING") {
		return nil
	}
	return err
}

// says fails unless the command's reply contains want.
func (r *Redis) says(ctx context.Context, want string, args ...any) error {
	reply, err := r.Do(ctx, args...).Result()
	if err == nil && !strings.Contains(fmt.Sprint(reply), want) {
		err = fmt.Errorf("%v on %s does not say %q", args, r.Addr(), want)
	}
	return err
}

func (r *Redis) isMaster(ctx context.Context) error {
	return r.says(ctx, "role:master", "info", "replication")
}

// follows fails unless r is a replica of master and has its data.
func (r *Redis) follows(ctx context.Context, master *Redis) error {
	return r.says(ctx, "master_port:"+master.port.String()+"\r\nmaster_link_status:up", "info", "replication")
}

// awaitReplicas waits until n replicas are online.
func (r *Redis) awaitReplicas(ctx context.Context, n int) error {
	return await(ctx, "the replicas of "+r.Addr(), func(ctx context.Context) error {
		info, err := r.Do(ctx, "info", "replication").Text()
		if online := strings.Count(info, "state=online"); err == nil && online < n {
			err = fmt.Errorf("%d of %d are online", online, n)
		}
		return err
	})
}

func stopAll(nodes []*Redis) {
	for _, node := range nodes {
		node.Stop()
	}
}

func byAddr(nodes []*Redis, addr string) (*Redis, error) {
	if i := slices.IndexFunc(nodes, func(r *Redis) bool { return r.Addr() == addr }); i >= 0 {
		return nodes[i], nil
	}
	return nil, fmt.Errorf("%q is none of our nodes", addr)
}
