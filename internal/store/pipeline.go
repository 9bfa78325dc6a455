package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

// pipelineLength bounds the scripts of one round trip, and so how long they keep a server from other clients.
const pipelineLength = 100

// runEach runs a script once for each command, with a pipeline to each node and without WAIT.
// It stops after the pipeline in which one fails. The reply of each that failed or was not sent is nil.
func (t *redisTransport) runEach(ctx context.Context, sc *script, commands [][]any) ([]*reply, error) {
	replies := make([]*reply, len(commands))
	byNode := map[*redis.Client][]int{}
	for i, command := range commands {
		node, err := t.server.Master(ctx, keyOf(command))
		if err != nil {
			return replies, at(keyOf(command), t.failure(ctx, err, true))
		}
		byNode[node] = append(byNode[node], i)
	}
	for node, all := range byNode {
		for indexes := range slices.Chunk(all, pipelineLength) {
			var batch [][]any
			for _, i := range indexes {
				batch = append(batch, commands[i])
			}
			answered, err := t.runBatch(ctx, node, sc, batch)
			for n, i := range indexes {
				replies[i] = answered[n]
			}
			if err != nil {
				return replies, err
			}
		}
	}
	return replies, nil
}

// runBatch is runEach for one pipeline.
func (t *redisTransport) runBatch(ctx context.Context, node *redis.Client, sc *script, batch [][]any) ([]*reply, error) {
	started := time.Now()
	cmds := pipeline(ctx, node, batch)
	if lacksScript(cmds[0]) {
		batch[0] = sc.withSource(batch[0])
		cmds = pipeline(ctx, node, batch)
	}
	replies := make([]*reply, len(batch))
	var first error
	for i, cmd := range cmds {
		if lacksScript(cmd) { // a proxy has sent it to another server than the first
			cmd, _ = t.send(ctx, node, false, sc.withSource(batch[i]))
		}
		value, err := cmd.Result()
		if err == nil || errors.Is(err, redis.Nil) { // newReply reports a nil reply
			replies[i], err = newReply(sc, value, started)
			first = cmp.Or(first, err)
		} else if first == nil {
			first = at(keyOf(batch[i]), t.failure(ctx, err, isRefusal(err)))
		}
	}
	return replies, first
}

// pipeline sends commands in one round trip. Each holds its own error.
func pipeline(ctx context.Context, node *redis.Client, commands [][]any) []*redis.Cmd {
	pipe, cmds := node.Pipeline(), make([]*redis.Cmd, len(commands))
	for i, command := range commands {
		cmds[i] = redis.NewCmd(ctx, command...)
		_ = pipe.Process(ctx, once{cmds[i]})
	}
	_, _ = pipe.Exec(ctx)
	return cmds
}
