package console_test

import (
	"context"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/console"
)

func ExampleHandler() {
	ctx := context.Background()
	client, err := broker.Open(ctx, broker.Config{URL: os.Getenv("EILBOTE_URL")})
	if err != nil {
		log.Fatal(err)
	}

	mux := http.NewServeMux()
	mux.Handle("/console/", http.StripPrefix("/console", console.Handler(client, console.Config{
		Token: os.Getenv("CONSOLE_TOKEN"),
		Hosts: []string{"ops.example.com"},
	})))

	server := &http.Server{Addr: ":8080", Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	log.Print(server.ListenAndServe())
	if err := client.Close(ctx); err != nil {
		log.Print(err)
	}
}
