package cli

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/eilbote/eilbote/internal/scaffold"
)

func (a *app) newCommand() *cobra.Command {
	options := scaffold.Options{Output: notes{a}}
	cmd := &cobra.Command{
		Use: "new NAME", Short: "Create a service with a handler, a database, a test and a Makefile",
		Example: `  eilbote new mailer --module example.com/team/mailer
  eilbote new mailer --source ~/src/eilbote`,
		Args: cobra.ExactArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Module, "module", "", "the module `path` (default example.com/NAME)")
	flags.StringVar(&options.Dir, "dir", "", "the `folder`, missing or empty (default ./NAME)")
	flags.StringVar(&options.Source, "source", "", "take the framework from this `checkout`, or git URL with an optional #ref (default: this command's version)")
	cmd.RunE = a.local(func(ctx context.Context, args []string) error {
		options.Name = args[0]
		err := scaffold.Create(ctx, options)
		if _, bad := errors.AsType[scaffold.OptionError](err); bad {
			return invalid("%w", err)
		} else if err != nil {
			return err
		}
		dir := cmp.Or(options.Dir, options.Name)
		return a.report(map[string]string{"dir": dir}, "Created %s in the folder %s. There, run 'make test' and 'make run'.", options.Name, dir)
	})
	return cmd
}

// notes passes whole lines to standard error, escaped.
type notes struct{ app *app }

func (n notes) Write(lines []byte) (int, error) {
	n.app.note("%s", strings.TrimSuffix(string(lines), "\n"))
	return len(lines), nil
}
