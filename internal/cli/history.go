package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/eilbote/eilbote/internal/admin/history"
	"github.com/eilbote/eilbote/message"
)

func (a *app) history() *cobra.Command {
	var limit uint
	var isKey bool
	teller := storyteller{app: a}
	cmd := &cobra.Command{
		Use: "history ID|KEY|SELECTOR", Short: "Tell what happened to a message, and to all that it led to",
		Long: `Tell what happened to a message, and to all that it led to.

It prints each conversation with a matching message as a tree, with every attempt.
A KEY, such as an order's ID, matches a correlation ID, a group, a timer's name or
the value of any property. An ID is found at once; for a key or a selector all that
is retained is read. Only destinations with the setting retain have a history.`,
		Example: `  eilbote history o-42
  eilbote history 01KG3V8Z5R7Q2M4N6P8S0T1W3X
  eilbote history "JMSType = 'OrderPlaced' AND total > 1000" --json`,
		Args: cobra.ExactArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := cmd.Flags()
	flags.UintVarP(&limit, "limit", "n", 10, "print at most this `number` of conversations, the latest; 0 prints all")
	flags.UintVar(&teller.most, "messages", 200, "print this `number` of messages of a conversation, and as many further matches; 0 prints all")
	flags.BoolVar(&teller.full, "full", false, "print whole bodies and all properties")
	flags.BoolVar(&isKey, "key", false, "take the argument as a key, even if it looks like a selector")
	cmd.RunE = a.connected(func(ctx context.Context, s *session, args []string) error {
		query, sought, err := parseQuery(args[0], isKey)
		if err != nil {
			return err
		}
		journals, err := s.admin.History(ctx)
		if err != nil {
			return err
		}
		if len(journals.Retained) == 0 {
			return notFound("no queue or topic retains its messages, so there is no history: set `retain: 24h` in the services' eilbote.yaml, " +
				"or run 'eilbote topic create NAME --retain 24h'; it keeps what is sent from then on")
		}
		p := startProgress("searching, messages read", 0)
		found, total, err := journals.Find(ctx, query, int(min(limit, 1<<30)), p.set)
		p.stop()
		if err != nil {
			return err
		}
		for _, conversation := range found {
			if err := teller.tell(conversation); err != nil {
				return err
			}
		}
		if teller.shortened {
			a.note("Some messages are left out: raise --messages, or pass --messages 0 for all.")
		}
		if total > len(found) {
			a.note("These are the latest %d of %s: raise --limit, or pass --limit 0 for all.", len(found), count(int64(total), "conversation"))
		}
		a.noteUnretained(journals.Unretained)
		if total == 0 {
			return notFound("no retained message %s\nIt may have been trimmed, be a pending timer, or still be in its sender's outbox.", sought)
		}
		return nil
	})
	return cmd
}

// parseQuery tells a selector from a key by its operators, and also returns what a match would do.
func parseQuery(arg string, isKey bool) (query history.Query, sought string, err error) {
	text := strings.TrimSpace(arg)
	if text == "" {
		return query, "", invalid("the argument is blank: give an ID, a key or a selector, or TRUE for every conversation")
	}
	if isKey {
		text = arg
	}
	hasKey := `has "` + line(cut(text, 100)) + `" as its ID, correlation ID, group, timer or the value of a property`
	hasOperator := strings.ContainsAny(text, "=<>")
	if isKey || (!hasOperator && !strings.ContainsAny(text, " \t\n") && !strings.EqualFold(text, "TRUE")) {
		return history.ByKey(text), hasKey, nil
	}
	query, err = history.BySelector(text)
	switch {
	case err == nil:
		return query, "matches the selector", nil
	case hasOperator:
		return query, "", invalid("%w\nIf it is a key and no selector, pass --key.", err)
	default:
		return history.ByKey(text), hasKey + "; nor is it a selector (" + err.Error() + ")", nil
	}
}

// noteUnretained names the destinations whose messages a story would lack.
func (a *app) noteUnretained(destinations []message.Destination) {
	const mostNamed = 5
	var names []string
	for _, d := range destinations {
		// A death is told where it happened.
		if d.Name() != message.DMQ.Name() && d.Name() != message.DeadNotices.Name() {
			names = append(names, d.String())
		}
	}
	if len(names) > mostNamed {
		names = append(names[:mostNamed], "and "+count(int64(len(names)-mostNamed), "other"))
	}
	if len(names) > 0 {
		a.note("note: messages to these are not retained, and would be missing: %s", strings.Join(names, ", "))
	}
}
