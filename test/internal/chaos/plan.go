package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/eilbote/eilbote/test/internal/chaos/protocol"
)

// A fault strikes either a server or a worker, and has gone away when its function returns.
type fault struct {
	name string

	onServer   func(r *run, ctx context.Context, s step) error
	topologies []Topology // where it applies; nil is everywhere
	lossy      bool       // outside what Eilbote promises, so only on request

	onWorker func(b blow, ctx context.Context) error
	services []protocol.Service // whose workers it strikes; nil is all
	network  bool               // needs a proxied worker
}

// A step is a fault with all its random choices.
type step struct {
	fault
	target role
	pick   int
	length time.Duration
}

func (s step) String() string {
	if s.onWorker != nil {
		return s.name + " " + s.target.String()
	}
	return s.name
}

// plan depends on the configuration alone. Every third fault strikes a server, and no kind comes again
// before all others of its side have come.
func plan(c Config) ([]step, error) {
	onServers, onWorkers, err := choose(c)
	if err != nil {
		return nil, err
	}
	random := rand.New(rand.NewPCG(c.Seed, 0))
	workers := &deck{all: onWorkers}
	decks := slices.DeleteFunc([]*deck{{all: onServers}, workers, workers}, func(d *deck) bool { return len(d.all) == 0 })
	steps := make([]step, c.Faults)
	for i := range steps {
		f := decks[i%len(decks)].draw(random)
		among := f.services
		if c.service != "" {
			among = []protocol.Service{c.service}
		} else if among == nil {
			among = services
		}
		steps[i] = step{
			fault: f, pick: random.IntN(1000), length: time.Duration(200+random.IntN(2300)) * time.Millisecond,
			target: role{among[random.IntN(len(among))], f.network || random.IntN(2) == 0},
		}
	}
	return steps, nil
}

func choose(c Config) (onServers, onWorkers []fault, err error) {
	var names []string
	for _, f := range slices.Concat(serverFaults, workerFaults) {
		if f.topologies != nil && !slices.Contains(f.topologies, c.Topology) {
			continue
		}
		switch names = append(names, f.name); {
		case !slices.Contains(c.Only, f.name) && (f.lossy || len(c.Only) > 0):
		case f.onServer != nil:
			onServers = append(onServers, f)
		default:
			onWorkers = append(onWorkers, f)
		}
	}
	for _, name := range c.Only {
		if !slices.Contains(names, name) {
			return nil, nil, fmt.Errorf("the topology %s has no fault %q: use %s", c.Topology, name, strings.Join(names, ", "))
		}
	}
	return onServers, onWorkers, nil
}

type deck struct{ all, left []fault }

func (d *deck) draw(random *rand.Rand) fault {
	if len(d.left) == 0 {
		d.left = slices.Clone(d.all)
	}
	i := random.IntN(len(d.left))
	f := d.left[i]
	d.left = slices.Delete(d.left, i, i+1)
	return f
}
