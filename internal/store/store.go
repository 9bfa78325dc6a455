// Package store is the only package that knows Eilbote's Redis keys and Lua.
// Each method is one state change, safe to repeat after a lost reply unless it
// says otherwise. Nothing here retries. docs/storage.md describes the layout.
package store

import (
	"context"
	"crypto/rand"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/eilbote/eilbote/internal/connect"
)

// Format is the storage format that this release writes.
const Format = 1

const (
	group = "g" // the one consumer group of every lane

	// replicaWait must stay well below the client's read timeout.
	replicaWait = time.Second
)

// A Store is one namespace on one broker.
type Store struct {
	Clock     Clock
	server    *connect.Server
	namespace string
	replicas  int
	reloading sync.Mutex
}

// New returns the store of a namespace. A write counts once the given number of
// replicas has it.
func New(server *connect.Server, namespace string, replicas int) *Store {
	return &Store{server: server, namespace: namespace, replicas: replicas}
}

// A Shard is one partition of a destination. Its value is the key of its hash
// and the prefix of all its other keys, which share its hash tag.
type Shard string

// Shard returns a partition of the named destination.
func (s *Store) Shard(destination string, partition int) Shard {
	return Shard(s.namespace + ":{" + destination + ":" + strconv.Itoa(partition) + "}")
}

// Root is the shard that holds what belongs to the namespace as a whole.
func (s *Store) Root() Shard { return Shard(s.namespace + ":{:}") }

// A Mailbox is a queue's or a subscription's part of a shard.
type Mailbox struct {
	Shard        Shard
	Subscription string // empty for a queue
}

func (m Mailbox) key() string { return string(m.Shard) + ":m:" + m.Subscription }

// newToken returns a value that no other version of a shard has had.
func newToken() string { return rand.Text()[:12] }

// read runs a script whose outcome need not be replicated.
func (s *Store) read(ctx context.Context, sc *script, shard Shard, args ...any) (*reply, error) {
	return s.run(ctx, sc, false, sc.command(shard, string(shard), args))
}

// write runs a script, and waits until the replicas have what it wrote or read.
func (s *Store) write(ctx context.Context, sc *script, shard Shard, args ...any) (*reply, error) {
	return s.run(ctx, sc, true, sc.command(shard, string(shard), args))
}

func (s *Store) run(ctx context.Context, sc *script, replicated bool, command []any) (*reply, error) {
	key, _ := command[3].(string)
	node, err := s.server.Master(ctx, key)
	if err != nil {
		return nil, s.failure(ctx, err, true)
	}
	return s.runOn(ctx, node, sc, replicated && s.replicas > 0, command)
}

func (s *Store) runOn(ctx context.Context, node *redis.Client, sc *script, wait bool, command []any) (*reply, error) {
	started := time.Now()
	cmd, confirmed := s.send(ctx, node, wait, command)
	if redis.HasErrorPrefix(cmd.Err(), "NOSCRIPT") {
		command = append([]any{"EVAL", sc.source}, command[2:]...)
		cmd, confirmed = s.send(ctx, node, wait, command)
	}
	values, err := cmd.Slice()
	if err != nil {
		return nil, s.failure(ctx, err, isRefusal(err))
	}
	if confirmed != nil {
		return nil, s.failure(ctx, confirmed, false)
	}
	return &reply{values: values, started: started}, nil
}

// send returns the command, and why it is not known to be replicated.
func (s *Store) send(ctx context.Context, node *redis.Client, wait bool, command []any) (*redis.Cmd, error) {
	cmd := redis.NewCmd(ctx, command...)
	if !wait {
		_ = node.Process(ctx, once{cmd}) // the command keeps the error
		return cmd, nil
	}
	pipe := node.Pipeline()
	_ = pipe.Process(ctx, once{cmd})
	key, _ := command[3].(string)
	return cmd, s.awaitReplicas(ctx, pipe, key)
}

// awaitReplicas sends pipe with a WAIT. WAIT covers only what its own connection
// wrote, so a write goes ahead of it that works at maxmemory and leaves no trace.
func (s *Store) awaitReplicas(ctx context.Context, pipe redis.Pipeliner, key string) error {
	tag := key[:strings.IndexByte(key, '}')+1]
	touch := touchScript.command(Shard(tag), tag, nil)
	touch[0], touch[1] = "EVAL", touchScript.source
	touched := pipe.Do(ctx, touch...)
	wait := pipe.Do(ctx, "WAIT", s.replicas, replicaWait.Milliseconds())
	_, _ = pipe.Exec(ctx) // each command keeps its error
	if touched.Err() != nil {
		return touched.Err()
	}
	have, err := wait.Int()
	if err == nil && have < s.replicas {
		return &unreplicatedError{have: have, want: s.replicas}
	}
	return err
}

// once keeps go-redis from repeating a command, on a user's client too.
type once struct{ *redis.Cmd }

func (once) NoRetry() bool { return true }

// observe takes the server's time from the next value of a reply.
func (s *Store) observe(r *reply) int64 {
	now := r.int()
	s.Clock.observe(now, r.started, time.Now())
	return now
}
