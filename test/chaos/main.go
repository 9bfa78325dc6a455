// Command chaos runs a pipeline of services through crashes, freezes, broken networks and failovers, and checks
// that every message took effect once and in order. It starts its own servers on loopback. Run it in the checkout.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/eilbote/eilbote/test/internal/chaos"
)

var (
	topology = flag.String("topology", "all", "single, sentinel, cluster or all")
	seed     = flag.Uint64("seed", 0, "fixes the faults and the messages (default: a random one)")
	messages = flag.Int("messages", 100_000, "the least number of accepted messages in each run")
	faults   = flag.Int("faults", 50, "the number of faults in each run")
	only     = flag.String("only", "", "kinds of fault, separated by commas (default: all that Eilbote promises to survive)")
	replicas = flag.Int("replicas", 1, "the workers' Replicas setting on sentinel and cluster")
	whole    = flag.Int("whole-journal", 200_000, "the most -messages for which the busiest journals are kept and checked whole")
	mutate   = flag.String("mutate", "", "fence, inbox, record, journal or all: take that out, and expect a small aimed run to notice")
)

// A trial is one run.
type trial struct {
	name     string
	config   chaos.Config
	mutation *chaos.Mutation
}

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := runAll(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

func runAll(ctx context.Context) error {
	if *seed == 0 {
		*seed = 1 + rand.Uint64N(1_000_000)
	}
	trials, err := readFlags()
	if err != nil {
		return err
	}
	var summary strings.Builder
	for _, t := range trials {
		fmt.Printf("%s with seed %d: building the worker and starting servers\n", t.name, *seed)
		result, failure := t.run(ctx)
		if ctx.Err() != nil {
			return errors.New("interrupted")
		}
		if result.Verdicts != nil {
			fmt.Fprintf(&summary, "%s: %s\n", t.name, result)
		}
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", t.name, failure))
		}
	}
	fmt.Printf("\nseed %d\n%s", *seed, &summary)
	return err
}

func readFlags() ([]trial, error) {
	switch {
	case flag.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q: see -help", flag.Arg(0))
	case *messages < 1 || *faults < 0 || *replicas < 0:
		return nil, errors.New("-messages must be at least 1, and -faults and -replicas at least 0")
	}
	config := chaos.Config{
		Seed: *seed, Messages: *messages, Faults: *faults, TrimJournals: *messages > *whole,
		Only: strings.FieldsFunc(*only, func(r rune) bool { return r == ',' }),
		Logf: func(format string, args ...any) { fmt.Printf(format+"\n", args...) },
	}
	var trials []trial
	for _, m := range chaos.Mutations {
		if *mutate == m.Name || *mutate == "all" {
			trials = append(trials, trial{"without the " + m.Name, m.Aim(config), &m})
		}
	}
	for _, t := range []chaos.Topology{chaos.Single, chaos.Sentinel, chaos.Cluster} {
		config.Topology = t
		if t != chaos.Single {
			config.Replicas = *replicas
		}
		if *mutate == "" && (*topology == string(t) || *topology == "all") {
			trials = append(trials, trial{name: string(t), config: config})
		}
	}
	switch {
	case len(trials) > 0:
		return trials, nil
	case *mutate != "":
		return nil, fmt.Errorf("unknown mutation %q: use fence, inbox, record, journal or all", *mutate)
	default:
		return nil, fmt.Errorf("unknown topology %q: use single, sentinel, cluster or all", *topology)
	}
}

// run keeps its folder if there is something to look into.
func (t trial) run(ctx context.Context) (result chaos.Result, err error) {
	c := t.config
	if c.Dir, err = os.MkdirTemp("", "eilbote-chaos-"); err != nil {
		return result, err
	}
	if c.Worker, err = chaos.Build(ctx, c.Dir, t.mutation); err == nil {
		result, err = chaos.Run(ctx, c)
	}
	switch {
	case err != nil:
	case t.mutation == nil && !result.Clean():
		err = errors.New("a guarantee was broken")
	case t.mutation != nil && !t.mutation.IsNoticed(result):
		err = errors.New("the checker did not notice")
	}
	if err != nil && ctx.Err() == nil {
		return result, fmt.Errorf("%w (the workers' logs are in %s)", err, c.Dir)
	}
	return result, errors.Join(err, os.RemoveAll(c.Dir))
}
