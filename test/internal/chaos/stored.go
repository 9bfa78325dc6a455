package chaos

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/eilbote/eilbote/internal/servers"
	"github.com/eilbote/eilbote/test/internal/chaos/protocol"
)

const (
	// A message that is moving can slip between the reads of one search, but not of so many in a row.
	emptySearches = 4
	searchEvery   = 250 * time.Millisecond
)

// drain waits until no message is stored anywhere. If those that are stay the same for too long, it returns them.
func (r *run) drain(ctx context.Context) (map[int]bool, error) {
	var before map[int]bool
	var empty int
	for changed := time.Now(); empty < emptySearches; {
		if !sleep(ctx, searchEvery) {
			return nil, context.Cause(ctx)
		}
		if r.inFlight() > 0 && time.Since(r.lastProgress()) < time.Second {
			changed = time.Now()
			continue // searching a backlog would slow it down
		}
		stored, err := r.search(ctx)
		if err == nil && !maps.Equal(stored, before) {
			before, changed = stored, time.Now()
		}
		empty++
		if err != nil || len(stored) > 0 {
			empty = 0
			if time.Since(changed) > patience && time.Since(r.lastProgress()) > patience {
				return stored, err
			}
		}
	}
	return nil, nil
}

// search looks for orders in every stream and hash of the broker, in the outbox tables and among the sagas
// that have not ended, without asking Eilbote.
func (r *run) search(ctx context.Context) (map[int]bool, error) {
	stored := map[int]bool{}
	note := func(data string) {
		for _, match := range protocol.Trace.FindAllStringSubmatch(data, -1) {
			number, _ := strconv.Atoi(match[1])
			stored[number] = true
		}
	}
	masters, err := r.broker.masters(ctx)
	if err != nil {
		return nil, err
	}
	for _, master := range masters {
		if err := searchNode(ctx, master, note); err != nil {
			return nil, err
		}
	}
	for service, db := range r.databases.of {
		query := "SELECT message FROM eilbote_outbox"
		if service == protocol.Ledger {
			query += " UNION ALL SELECT convert_to(saga_key, 'UTF8') FROM eilbote_sagas WHERE outcome = ''"
		}
		err := eachRow(ctx, db, query, func(rows *sql.Rows) error {
			var data []byte
			err := rows.Scan(&data)
			note(string(data))
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return stored, nil
}

func searchNode(ctx context.Context, node *servers.Redis, note func(string)) error {
	client := redis.NewClient(&redis.Options{Addr: node.Addr(), Protocol: 2, ReadTimeout: patience})
	defer client.Close()
	for kind, read := range map[string]func(key any) []any{
		"stream": func(key any) []any { return []any{"xrange", key, "-", "+"} },
		"hash":   func(key any) []any { return []any{"hvals", key} },
	} {
		for cursor, more := any("0"), true; more; more = cursor != "0" {
			page, err := client.Do(ctx, "scan", cursor, "count", 1000, "type", kind).Slice()
			if err != nil {
				return err
			}
			cursor = page[0]
			keys, _ := page[1].([]any)
			for _, key := range keys {
				if strings.HasSuffix(fmt.Sprint(key), ":journal") {
					continue // it keeps what has been handled
				}
				content, err := client.Do(ctx, read(key)...).Result()
				if err != nil {
					return err
				}
				note(fmt.Sprint(content))
			}
		}
	}
	return nil
}
