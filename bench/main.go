// Command bench measures Eilbote beside its peers, on servers that it starts.
// docs/performance.md has the method and the results.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/eilbote/eilbote/bench/harness"
	"github.com/eilbote/eilbote/bench/scenarios"
	"github.com/eilbote/eilbote/bench/systems"
)

var (
	rounds    = flag.Int("rounds", 5, "interleaved rounds; slow subjects take part in the first one or three only")
	repeat    = flag.Bool("repeat", false, "measure everything in every round")
	only      = flag.String("only", ".*", "regular expression for the whole names of the subjects to run")
	list      = flag.Bool("list", false, "list the subjects, and run none")
	workloads = flag.String("workloads", strings.Join(allWorkloads, ","), "workloads for the systems")
	shrink    = flag.Int("shrink", 1, "divide all sizes by this, for a quick look")
	chart     = flag.String("chart", "", "write the chart to this SVG file")
	profile   = flag.String("cpuprofile", "", "write one CPU profile of all runs to this file")
)

var (
	allWorkloads = []string{harness.Throughput, harness.Latency, harness.Memory}
	allSubjects  = slices.Concat(systems.Durable.Subjects(), systems.InMemory.Subjects(), scenarios.All)
)

func main() {
	log.SetFlags(0)
	// A scenario's workers inherit the variable that marks a subject's process, so they come first.
	if scenarios.ServeAsWorker() || scenarios.ServeAsSource() || serveAsSubject() {
		return
	}
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	options, err := parseOptions()
	if err != nil {
		return err
	}
	subjects, err := chooseSubjects()
	if err != nil {
		return err
	}
	if *list {
		for _, s := range subjects {
			fmt.Println(s.Name)
		}
		return nil
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	runner, err := newRunner(*profile)
	if err != nil {
		return err
	}
	results, failures := measure(ctx, runner, subjects, options)
	results.print(os.Stdout)
	if *chart != "" {
		failures = append(failures, os.WriteFile(*chart, []byte(results.chart()), 0o644))
	}
	return errors.Join(append(failures, runner.close())...)
}

func parseOptions() (harness.Options, error) {
	o := harness.Options{Repeat: *repeat, Shrink: *shrink, Workloads: strings.Split(*workloads, ",")}
	if flag.NArg() > 0 {
		return o, fmt.Errorf("unexpected argument %q: choose subjects with -only, and quote its expression", flag.Arg(0))
	}
	if *rounds < 1 {
		return o, errors.New("-rounds: give 1 or more")
	}
	if *shrink < 1 || *shrink > 1000 {
		return o, errors.New("-shrink: give a number from 1 to 1000")
	}
	for _, name := range o.Workloads {
		if !slices.Contains(allWorkloads, name) {
			return o, fmt.Errorf("-workloads: %q is none of %s", name, strings.Join(allWorkloads, ", "))
		}
	}
	return o, nil
}

func chooseSubjects() ([]harness.Subject, error) {
	match, err := regexp.Compile("^(?:" + *only + ")$")
	if err != nil {
		return nil, fmt.Errorf("-only: %w", err)
	}
	subjects := slices.DeleteFunc(slices.Clone(allSubjects), func(s harness.Subject) bool { return !match.MatchString(s.Name) })
	if len(subjects) == 0 {
		return nil, fmt.Errorf("-only: %q matches no whole name: -list shows them", *only)
	}
	return subjects, nil
}

// measure goes on after a failure, without that subject. When ctx ends, it returns what it has.
func measure(ctx context.Context, runner *runner, subjects []harness.Subject, o harness.Options) (r *results, failures []error) {
	r = newResults(*rounds, o.Shrink)
	for o.Round = 0; o.Round < *rounds; o.Round++ {
		for _, s := range subjects {
			if !o.Includes(s.Rounds) || r.leftOut[s.Name] != "" {
				continue
			}
			started := time.Now()
			outcome, err := runner.run(ctx, s.Name, o)
			switch {
			case ctx.Err() != nil:
				r.leftOut["all from "+s.Name] = fmt.Sprint("interrupted in round ", o.Round+1)
				return r, append(failures, errors.New("interrupted"))
			case err != nil:
				r.leftOut[s.Name] = fmt.Sprintf("FAILED in round %d: %v", o.Round+1, err)
				failures = append(failures, fmt.Errorf("%s: %s", s.Name, r.leftOut[s.Name]))
			case outcome.Missing != "":
				r.leftOut[s.Name] = outcome.Missing
			default:
				r.add(s.Name, o.Round, outcome.Metrics)
			}
			log.Printf("round %d of %d, %5.1f s: %s %s", o.Round+1, *rounds, time.Since(started).Seconds(), s.Name, r.leftOut[s.Name])
		}
	}
	return r, failures
}
