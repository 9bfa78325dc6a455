package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/eilbote/eilbote/internal/engine"
)

func (a *app) request() *cobra.Command {
	var timeout time.Duration
	var replies uint
	cmd := &cobra.Command{
		Use: "request DESTINATION [BODY]", Short: "Send a message and print its reply",
		Long: "Send a message and print its reply.\n\nWithout a body the request is empty. It expires at the timeout. The exit code is 3 if too few replies came.",
		Example: `  eilbote request Quotes '{"sku":"A-1"}' --raw
  eilbote request topic:SystemStatus --replies 0 --timeout 2s`,
		Args: cobra.RangeArgs(1, 2), ValidArgsFunction: a.complete(anyKind, false),
	}
	d, p := newDraft(cmd), a.printer(cmd)
	cmd.Flags().DurationVar(&timeout, "timeout", 10*time.Second, "how long to wait")
	cmd.Flags().UintVar(&replies, "replies", 1, "the `number` of replies to wait for; 0 takes all until the timeout")
	cmd.RunE = a.connected(func(ctx context.Context, s *session, args []string) error {
		if timeout <= 0 {
			return invalid("--timeout %s leaves no time for a reply: use a positive duration", timeout)
		}
		to, err := s.target(ctx, args[0])
		if err != nil {
			return err
		}
		options, err := d.options(nil)
		if err != nil {
			return err
		}
		m, err := d.single(ctx, s, args[1:], options)
		if err != nil {
			return err
		}
		waiting, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		for reply, err := range s.engine.Replies(waiting, to, m) {
			if _, ended := errors.AsType[*engine.NoReplyError](err); ended && ctx.Err() == nil {
				break
			} else if err != nil {
				return err
			}
			if err := p.print(newRecord(reply, true), reply); err != nil || p.printed == replies {
				return err
			}
		}
		switch {
		case p.printed == 0:
			return notFound("no reply from %s within %s: 'eilbote status' shows whether it has consumers", to, timeout)
		case p.printed < replies:
			return notFound("%d of %d replies came within %s", p.printed, replies, timeout)
		}
		return nil
	})
	return cmd
}
