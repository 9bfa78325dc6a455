// Package cli is the eilbote command. docs/cli.md is its reference.
//
// Results go to standard output; notes, progress, questions and errors go to
// standard error. Whatever may hold users' text is escaped on the way to either.
package cli

import (
	"bufio"
	"cmp"
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"
)

// An app is one run of the command.
type app struct {
	out *bufio.Writer // standard output; it keeps its first error, which Main reports

	url, namespace, config string
	json                   bool

	started  bool          // the arguments were accepted
	logLevel slog.LevelVar // of the client
}

// Main runs the command that os.Args names and returns its exit code.
func Main(ctx context.Context) int {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	// A closed pipe must be an error, not a sudden end, so that receive can give its message back.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	logging.Disable() // go-redis would log each retry; the error that remains is printed once

	a := &app{out: bufio.NewWriterSize(os.Stdout, 64<<10)}
	cmd, err := a.root().ExecuteContextC(ctx)
	if err != nil && !a.started {
		err = invalid("%w\nRun '%s --help' for usage.", err, cmd.CommandPath())
	}
	return a.exit(ctx, cmp.Or(err, a.out.Flush()))
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "eilbote",
		Short: "See and steer the queues and topics of Eilbote services",
		Long: `See and steer the queues and topics of Eilbote services.

The broker comes from --url, EILBOTE_URL or eilbote.yaml, as for the services.
A destination is queue:Name, topic:Name, or the bare name of one that exists.

` + exitHelp,
		Example: `  eilbote status
  eilbote doctor
  eilbote browse --selector "orderId = 'o-7'"
  eilbote history o-7
  eilbote dmq replay --all`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	flags := root.PersistentFlags()
	flags.StringVar(&a.url, "url", "", "the broker's `URL`, in place of EILBOTE_URL")
	flags.StringVar(&a.namespace, "namespace", "", "the key `prefix`, in place of EILBOTE_NAMESPACE")
	flags.StringVar(&a.config, "config", "", "the settings `file`, in place of EILBOTE_CONFIG or ./eilbote.yaml")
	flags.BoolVar(&a.json, "json", false, "print JSON, one object a line")

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Look", a.status(), a.doctor(), a.browse(), a.history(), a.console())
	group("Steer", a.dmq(), a.pause(), a.resume(), a.limit(), a.timer(), a.group(), a.saga(), a.queue(), a.topic(), a.subscription())
	group("Move messages", a.send(), a.receive(), a.request(), a.export(), a.importCommand(), a.gateway())
	group("Develop", a.newCommand(), a.dev(), a.asyncAPI())
	root.AddCommand(a.version())
	return root
}

// local makes the RunE of a command that needs no connection.
func (a *app) local(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		a.started = true
		return run(cmd.Context(), args)
	}
}

// connected makes the RunE of a command that works on the broker.
func (a *app) connected(run func(ctx context.Context, s *session, args []string) error) func(*cobra.Command, []string) error {
	return a.local(func(ctx context.Context, args []string) error {
		s, err := a.connect(ctx)
		if err != nil {
			return err
		}
		defer s.close(ctx)
		return run(ctx, s, args)
	})
}

// family makes a command that only has subcommands, and refuses any other word.
func family(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: use, Short: short, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(commands...)
	return cmd
}
