package connect_test

import (
	"context"
	"crypto/tls"
	"log"
	"os"

	"github.com/redis/go-redis/v9"

	"github.com/eilbote/eilbote/broker"
)

func Example_ownClient() {
	ctx := context.Background()
	rdb := redis.NewClient(&redis.Options{
		Addr:      "redis.example.com:6380",
		TLSConfig: &tls.Config{},
		CredentialsProviderContext: func(context.Context) (user, password string, err error) {
			token, err := os.ReadFile("/run/secrets/redis-token") // read at each new connection
			return "eilbote", string(token), err
		},
		ContextTimeoutEnabled: true,
	})
	defer rdb.Close()

	client, err := broker.Open(ctx, broker.Config{Redis: rdb})
	if err != nil {
		log.Print(err)
		return
	}
	defer client.Close(ctx)
}
