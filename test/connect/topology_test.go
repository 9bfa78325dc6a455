package connect_test

import (
	"context"
	"crypto/rand"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/servers"
	"github.com/eilbote/eilbote/internal/testenv"
)

func TestSingleServer(t *testing.T) {
	t.Parallel()
	server := testenv.OwnRedis(t, "--requirepass", "p@ss/word")
	t.Run("URL", func(t *testing.T) { works(t, broker.Config{URL: server.URL() + "/2?protocol=2"}) })
	t.Run("own client", func(t *testing.T) {
		tokens := newTokens(t, server)
		tokens.check(t, redis.NewClient(&redis.Options{Addr: server.Addr(), CredentialsProviderContext: tokens.current}))
	})
}

func TestSentinel(t *testing.T) {
	t.Parallel()
	group := testenv.OwnSentinel(t, "--requirepass", "p@ss/word")
	t.Run("URL", func(t *testing.T) { works(t, broker.Config{URL: group.URL(), Replicas: 1}) })
	t.Run("own client", func(t *testing.T) {
		tokens := newTokens(t, group.Nodes...)
		tokens.check(t, redis.NewFailoverClient(&redis.FailoverOptions{
			MasterName: servers.MasterName, SentinelAddrs: []string{group.Sentinels[0].Addr()}, CredentialsProviderContext: tokens.current,
		}))
	})
}

func TestCluster(t *testing.T) {
	t.Parallel()
	cluster := testenv.OwnCluster(t, 0, "--requirepass", "p@ss/word")
	t.Run("URL", func(t *testing.T) { works(t, broker.Config{URL: cluster.URL()}) })
	t.Run("own client", func(t *testing.T) {
		tokens := newTokens(t, cluster.Nodes...)
		tokens.check(t, redis.NewClusterClient(&redis.ClusterOptions{
			Addrs: []string{cluster.Nodes[0].Addr()}, CredentialsProviderContext: tokens.current,
		}))
	})
}

// tokens stands for the identity service of a managed Redis, whose passwords expire.
type tokens struct {
	nodes    []*servers.Redis
	password atomic.Pointer[string]
}

func newTokens(t *testing.T, nodes ...*servers.Redis) *tokens {
	t.Helper()
	s := &tokens{nodes: nodes}
	s.rotate(t)
	return s
}

func (s *tokens) current(context.Context) (user, password string, err error) {
	return "app", *s.password.Load(), nil
}

// rotate issues a password, withdraws the last one, and ends the connections that were made with it.
func (s *tokens) rotate(t *testing.T) {
	t.Helper()
	password := rand.Text()
	for _, node := range s.nodes {
		require.NoError(t, node.Do(t.Context(), "acl", "setuser", "app", "on", "~*", "+@all", ">"+password).Err())
	}
	s.password.Store(&password)
	for _, node := range s.nodes {
		require.NoError(t, node.Do(t.Context(), "acl", "setuser", "app", "resetpass", ">"+password).Err())
		require.NoError(t, node.Do(t.Context(), "client", "kill", "user", "app").Err())
	}
}

// check runs an app on the user's own client through a rotation.
func (s *tokens) check(t *testing.T, client redis.UniversalClient) {
	t.Helper()
	defer client.Close()
	a := start(t, broker.Config{Redis: client, Namespace: testenv.Namespace(t)})
	a.work(t)
	s.rotate(t)
	a.work(t)
	a.stop(t)
	require.NoError(t, client.Ping(t.Context()).Err(), "the client stays open")
}
