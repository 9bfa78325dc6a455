package cli_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/listener"
	"github.com/eilbote/eilbote/message"
)

var (
	quiet      = slog.New(slog.DiscardHandler)
	background = context.Background()
)

func TestScripts(t *testing.T) {
	testenv.Slow(t, testenv.Builds)
	t.Parallel()
	s := newSystem(t, testenv.Redis(t))
	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			own := s
			own.namespace = testenv.Namespace(t)
			env.Vars = append(env.Vars, own.environ()...)
			env.Setenv("PATH", filepath.Dir(s.binary)+string(os.PathListSeparator)+env.Getenv("PATH"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "eventually": eventually, "capture": capture, "listen": listen,
		},
	})
}

// exits CODE COMMAND... runs a command that must end with the code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	var code int
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("the exit code is %d, not %s", code, args[0])
	}
}

// eventually PATTERN COMMAND... repeats a command until its output matches.
func eventually(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	for end := time.Now().Add(30 * time.Second); time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
		_ = ts.Exec(args[1], args[2:]...) // only its output counts
		if pattern.MatchString(ts.ReadFile("stdout")) {
			return
		}
	}
	ts.Fatalf("the output never matched %s", pattern)
}

// capture VARIABLE PATTERN keeps the first group of a match in the last output.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile("(?m)" + args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("the output does not match %s", args[1])
	}
	ts.Setenv(args[0], match[1])
}

// A recorder fails with the text of the file NAME.error while that exists.
// Otherwise it appends the body to NAME.log, and answers a request.
type recorder struct {
	activation listener.Activation
	client     *broker.Client
	path       string
}

func (r *recorder) Activation() listener.Activation { return r.activation }

func (r *recorder) OnMessage(ctx context.Context, d *listener.Delivery[[]byte]) error {
	if text, err := os.ReadFile(r.path + ".error"); err == nil {
		return errors.New(string(text))
	}
	log, err := os.OpenFile(r.path+".log", os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(log, "%s attempt %d\n", d.Body, d.Attempt)
	err = errors.Join(err, log.Close())
	if err != nil || d.ReplyTo.IsZero() {
		return err
	}
	return r.client.Reply(ctx, d.Header, r.activation.Name+" got "+string(d.Body))
}

// listen [FLAGS] NAME DESTINATION [SUBSCRIPTION] runs a recorder until the script ends.
func listen(ts *testscript.TestScript, _ bool, args []string) {
	a := listener.Activation{Concurrency: 1, Redelivery: listener.Redelivery{MaxAttempts: 2}}
	flags := flag.NewFlagSet("listen", flag.ContinueOnError)
	flags.StringVar(&a.Selector, "selector", "", "")
	flags.DurationVar(&a.Redelivery.Delay, "backoff", time.Millisecond, "")
	flags.StringVar(&a.Schedule.Cron, "cron", "", "")
	flags.BoolVar(&a.HoldGroup, "hold", false, "")
	flags.DurationVar(&a.GroupRate.Per, "group-every", 0, "")
	exclusive := flags.Bool("exclusive", false, "")
	ts.Check(flags.Parse(args))
	var destination message.Destination
	ts.Check(destination.UnmarshalText([]byte(flags.Arg(1))))
	a.Name, a.Destination, a.Subscription, a.Redelivery.MaxDelay = flags.Arg(0), destination, flags.Arg(2), a.Redelivery.Delay
	if a.GroupRate.Per > 0 {
		a.GroupRate.Limit = 1
	}
	if *exclusive {
		a.Mode = broker.Exclusive
	}

	client, err := broker.Open(background, broker.Config{URL: ts.Getenv("EILBOTE_URL"), Namespace: ts.Getenv("EILBOTE_NAMESPACE"), Logger: quiet})
	ts.Check(err)
	ts.Defer(func() { ts.Check(client.Close(background)) })
	container, err := listener.New(client, listener.Config{App: "test"}, listener.Bind(&recorder{a, client, ts.MkAbs(a.Name)}))
	ts.Check(err)
	ts.Check(container.Start(background))
	ts.Defer(func() { ts.Check(container.Stop(background)) })
}
