package store

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/eilbote/eilbote/internal/connect"
)

// replicaWait must stay well below the client's read timeout.
const replicaWait = time.Second

// A transport carries scripts and reads to Redis. It and Reader are interfaces so
// that broker.Client does not refer to go-redis's types. Those add seconds to the
// compilation of every package that can reach them, our users' packages included.
type transport interface {
	run(ctx context.Context, sc *script, replicated bool, command []any) (*reply, error)
	runEach(ctx context.Context, sc *script, commands [][]any) ([]*reply, error)
	probe(ctx context.Context, shard Shard) error
	newReader(ctx context.Context, s *Store, m Member) (Reader, error)
	newStreamReader(ctx context.Context, key string) (StreamReader, error)
}

type redisTransport struct {
	server    *connect.Server
	replicas  int
	reloading sync.Mutex
}

func (t *redisTransport) run(ctx context.Context, sc *script, replicated bool, command []any) (*reply, error) {
	key := keyOf(command)
	node, err := t.server.Master(ctx, key)
	if err != nil {
		return nil, at(key, t.failure(ctx, err, true))
	}
	r, err := t.runOn(ctx, node, sc, replicated && t.replicas > 0, command)
	return r, at(key, err)
}

// at records in a CallError which shard the failed call was for.
func at(key string, err error) error {
	if call, ok := errors.AsType[*CallError](err); ok {
		call.Shard = shardOf(key)
	}
	return err
}

// keyOf returns the first key of a script's command.
func keyOf(command []any) string {
	key, _ := command[3].(string)
	return key
}

func lacksScript(cmd *redis.Cmd) bool { return redis.HasErrorPrefix(cmd.Err(), "NOSCRIPT") }

func shardOf(key string) Shard { return Shard(key[:strings.IndexByte(key, '}')+1]) }

// Probe tells whether a shard takes writes, through a new connection. It leaves no trace.
func (s *Store) Probe(ctx context.Context, shard Shard) error { return s.probe(ctx, shard) }

func (t *redisTransport) probe(ctx context.Context, shard Shard) error {
	node, err := t.server.Dedicated(ctx, string(shard))
	if err != nil {
		return t.failure(ctx, err, true)
	}
	defer node.Close()
	cmd, confirmed := t.send(ctx, node, t.replicas > 0, touchCommand(shard))
	if err := cmp.Or(cmd.Err(), confirmed); err != nil {
		return t.failure(ctx, err, true)
	}
	return nil
}

func touchCommand(shard Shard) []any {
	touch := touchScript.command(shard, struct{}{})
	touch[0], touch[1] = "EVAL", touchScript.source()
	return touch
}

func (t *redisTransport) runOn(ctx context.Context, node *redis.Client, sc *script, wait bool, command []any) (*reply, error) {
	started := time.Now()
	cmd, confirmed := t.send(ctx, node, wait, command)
	if lacksScript(cmd) {
		cmd, confirmed = t.send(ctx, node, wait, sc.withSource(command))
	}
	value, err := cmd.Result()
	if err != nil && !errors.Is(err, redis.Nil) { // newReply reports a nil reply
		return nil, t.failure(ctx, err, isRefusal(err))
	}
	if confirmed != nil {
		return nil, t.failure(ctx, confirmed, false)
	}
	return newReply(sc, value, started)
}

// send runs a command, followed by WAIT if wait is set. The command holds its own
// error. The error returned says why the replicas have not confirmed it.
func (t *redisTransport) send(ctx context.Context, node *redis.Client, wait bool, command []any) (*redis.Cmd, error) {
	cmd := redis.NewCmd(ctx, command...)
	if !wait {
		_ = node.Process(ctx, once{cmd}) // the command keeps the error
		return cmd, nil
	}
	pipe := node.Pipeline()
	_ = pipe.Process(ctx, once{cmd})
	return cmd, t.awaitReplicas(ctx, pipe, keyOf(command))
}

// awaitReplicas adds a WAIT to pipe and sends it. WAIT covers only the writes up to
// its connection's last one, so touch.lua runs first and makes such a write.
func (t *redisTransport) awaitReplicas(ctx context.Context, pipe redis.Pipeliner, key string) error {
	touched := pipe.Do(ctx, touchCommand(shardOf(key))...)
	wait := pipe.Do(ctx, "WAIT", t.replicas, replicaWait.Milliseconds())
	_, _ = pipe.Exec(ctx) // each command keeps its error
	if touched.Err() != nil {
		return touched.Err()
	}
	have, err := wait.Int()
	if err == nil && have < t.replicas {
		return &unreplicatedError{have: have, want: t.replicas}
	}
	return err
}

// once keeps go-redis from repeating a command, on a user's client too.
type once struct{ *redis.Cmd }

func (once) NoRetry() bool { return true }
