package chaos

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/eilbote/eilbote/internal/servers"
	"github.com/eilbote/eilbote/test/internal/chaos/protocol"
)

var services = []protocol.Service{protocol.Source, protocol.Router, protocol.Ledger, protocol.Archive}

// A role is one of the two workers of a service. One connects by URL. The other brings its own client,
// which goes through proxies that nobody else uses.
type role struct {
	service protocol.Service
	proxied bool
}

func (r role) String() string {
	if r.proxied {
		return string(r.service) + "-proxied"
	}
	return string(r.service) + "-direct"
}

type worker struct {
	role
	run      *run
	settings protocol.Settings
	redis    []*servers.Proxy
	postgres []*servers.Proxy
	current  atomic.Pointer[process] // once it is ready
}

func (r *run) addWorker(role role) error {
	w := &worker{role: role, run: r, settings: protocol.Settings{
		Service: role.service, URL: r.broker.url, Replicas: r.Replicas, Partitions: r.broker.partitions,
		Database: r.databases.locations[role.service], JournalBytes: r.journalBytes(),
	}}
	r.workers[role] = w
	if !role.proxied {
		return nil
	}
	w.settings.Proxies = map[string]string{}
	for _, node := range r.broker.nodes {
		proxy, err := servers.StartProxy(node.Addr())
		if err != nil {
			return err
		}
		r.atEnd(proxy.Stop)
		w.redis, w.settings.Proxies[node.Addr()] = append(w.redis, proxy), proxy.Addr()
	}
	if role.service != protocol.Ledger {
		return nil
	}
	for _, node := range r.databases.postgres.Nodes {
		proxy, err := servers.StartProxy(node.Addr())
		if err != nil {
			return err
		}
		r.atEnd(proxy.Stop)
		w.postgres = append(w.postgres, proxy)
		w.settings.Database = strings.Replace(w.settings.Database, node.Addr(), proxy.Addr(), 1)
	}
	return nil
}

// start starts a new process and waits until it is ready.
func (w *worker) start(ctx context.Context) error {
	p, err := startProcess(w.run.Worker, filepath.Join(w.run.Dir, w.String()+".log"), w.settings, func(err error) {
		w.run.abort(fmt.Errorf("%s ended by itself: %w", w, err))
	})
	if err != nil {
		return err
	}
	if _, err := receive(ctx, p.ready, w.String()+" to start"); err != nil {
		p.kill()
		return err
	}
	w.current.Store(p)
	return nil
}

func (w *worker) eachProxy(do func(*servers.Proxy)) {
	for _, proxy := range w.redis {
		do(proxy)
	}
}
