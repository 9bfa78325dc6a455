package servers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// MasterName is the name under which the sentinels know their master.
const MasterName = "main"

const (
	sentinelCount, sentinelQuorum = 3, 2
	sentinelReplicas              = 2
	// downAfter is how many milliseconds of silence make a master fail, in Sentinel and in a cluster with replicas.
	downAfter = "2000"
	// twoMasters is how long a replaced master goes on taking writes.
	twoMasters = time.Second
)

// Sentinel is a master with two replicas, watched by three sentinels that fail over after two seconds of silence.
type Sentinel struct {
	Nodes     []*Redis // the first is the master at the start
	Sentinels []*Redis
}

// StartSentinel starts a group and waits until it could fail over. The arguments in c go to the data nodes.
func StartSentinel(ctx context.Context, c RedisConfig) (*Sentinel, error) {
	s := &Sentinel{}
	if err := s.start(ctx, c); err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

func (s *Sentinel) start(ctx context.Context, c RedisConfig) error {
	master, err := startRedis(ctx, c)
	if err != nil {
		return err
	}
	s.Nodes = []*Redis{master}
	for range sentinelReplicas {
		replica, err := startRedis(ctx, c, "replicaof "+loopback+" "+master.port.String())
		if err != nil {
			return err
		}
		s.Nodes = append(s.Nodes, replica)
	}
	if err := master.awaitReplicas(ctx, sentinelReplicas); err != nil {
		return err
	}
	settings := []string{
		fmt.Sprintf("sentinel monitor %s %s %s %d", MasterName, loopback, master.port, sentinelQuorum),
		"sentinel down-after-milliseconds " + MasterName + " " + downAfter,
		"sentinel failover-timeout " + MasterName + " 5000",
		"sentinel parallel-syncs " + MasterName + " 2",
	}
	if master.password != "" {
		settings = append(settings, fmt.Sprintf("sentinel auth-pass %s %q", MasterName, master.password))
	}
	for range sentinelCount {
		sentinel, err := startRedis(ctx, RedisConfig{Flavour: c.Flavour, Args: []string{"--sentinel"}}, settings...)
		if err != nil {
			return err
		}
		s.Sentinels = append(s.Sentinels, sentinel)
	}
	known := fmt.Sprintf("slaves=%d,sentinels=%d", sentinelReplicas, sentinelCount)
	return await(ctx, "the sentinels to find each other", func(ctx context.Context) (err error) {
		for _, sentinel := range s.Sentinels {
			err = errors.Join(err, sentinel.says(ctx, known, "info", "sentinel"))
		}
		return err
	})
}

// URL returns the group's redis+sentinel:// URL.
func (s *Sentinel) URL() string {
	return groupURL("redis+sentinel", "/"+MasterName, s.Nodes[0].password, s.Sentinels...)
}

// Master waits until the sentinels that answer agree on a node that says it is master, and returns it.
// After the master is killed, it thus waits for the failover.
func (s *Sentinel) Master(ctx context.Context) (*Redis, error) {
	var master *Redis
	err := await(ctx, "a master", func(ctx context.Context) (err error) {
		master, err = s.agreedMaster(ctx)
		return err
	})
	return master, err
}

func (s *Sentinel) agreedMaster(ctx context.Context) (*Redis, error) {
	master, err := s.announced(ctx)
	if err != nil {
		return nil, err
	}
	return master, master.isMaster(ctx)
}

// announced asks INFO, which names the new master only once a sentinel has finished the failover.
// GET-MASTER-ADDR-BY-NAME does so earlier, and a crash in between leaves the leader behind for minutes.
func (s *Sentinel) announced(ctx context.Context) (*Redis, error) {
	var agreed string
	for _, sentinel := range s.Sentinels {
		info, err := sentinel.Do(ctx, "info", "sentinel").Text()
		if err != nil {
			continue
		}
		_, addr, _ := strings.Cut(info, "address=")
		addr, _, _ = strings.Cut(addr, ",")
		if agreed != "" && addr != agreed {
			return nil, errors.New("the sentinels disagree")
		}
		agreed = addr
	}
	return byAddr(s.Nodes, agreed)
}

// Failover crashes the master, waits until the sentinels have promoted a replica, restarts the old master
// and waits until it follows the new one.
func (s *Sentinel) Failover(ctx context.Context) error {
	old, err := s.Master(ctx)
	if err != nil {
		return err
	}
	old.Kill()
	master, err := s.Master(ctx)
	if err != nil {
		return err
	}
	// It comes back as a replica at once: the sentinels would take eight seconds to make it one.
	command := old.command
	old.command = slices.Concat(command, []string{"--replicaof", loopback, master.port.String()})
	err = old.Restart(ctx)
	old.command = command
	if err == nil {
		err = old.Do(ctx, "config", "rewrite").Err()
	}
	if err != nil {
		return err
	}
	return s.awaitFollowing(ctx, old)
}

// Stall freezes the master until the sentinels have replaced it. It then runs on for a moment as a second master
// without replicas, and ends up following the new one.
func (s *Sentinel) Stall(ctx context.Context) error {
	old, err := s.Master(ctx)
	if err == nil {
		err = old.Freeze()
	}
	if err != nil {
		return err
	}
	if err := errors.Join(s.awaitSuccessor(ctx, old), old.Thaw()); err != nil {
		return err
	}
	return s.demote(ctx, old)
}

// Switch runs SENTINEL FAILOVER and waits until the old master follows the new one. The old master is not told,
// so it takes writes meanwhile, and those are lost.
func (s *Sentinel) Switch(ctx context.Context) error {
	old, err := s.Master(ctx)
	if err != nil {
		return err
	}
	err = await(ctx, "a sentinel to start a failover", func(ctx context.Context) error {
		return s.Sentinels[0].Do(ctx, "sentinel", "failover", MasterName).Err()
	})
	if err == nil {
		err = s.awaitSuccessor(ctx, old)
	}
	if err != nil {
		return err
	}
	return s.demote(ctx, old)
}

func (s *Sentinel) awaitSuccessor(ctx context.Context, old *Redis) error {
	return await(ctx, "a new master", func(ctx context.Context) error {
		master, err := s.announced(ctx)
		if master == old {
			return errors.New("the sentinels keep the old one")
		}
		return err
	})
}

// demote does after twoMasters what the sentinels would do after eight seconds.
func (s *Sentinel) demote(ctx context.Context, old *Redis) error {
	time.Sleep(twoMasters)
	master, err := s.Master(ctx)
	if err != nil {
		return err
	}
	if master != old { // it may have been elected again
		err = errors.Join(old.Do(ctx, "replicaof", loopback, master.port.String()).Err(), old.Do(ctx, "config", "rewrite").Err())
	}
	if err != nil {
		return err
	}
	return s.awaitFollowing(ctx, old)
}

func (s *Sentinel) awaitFollowing(ctx context.Context, old *Redis) error {
	return await(ctx, "the old master to follow", func(ctx context.Context) error {
		master, err := s.agreedMaster(ctx)
		if err != nil || master == old {
			return err
		}
		return old.follows(ctx, master)
	})
}

// Stop kills all servers and removes their files.
func (s *Sentinel) Stop() {
	stopAll(s.Sentinels)
	stopAll(s.Nodes)
}
