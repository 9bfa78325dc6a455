package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/eilbote/eilbote/message"
)

// A selectorFlag is a selector that parses.
type selectorFlag string

func (f *selectorFlag) register(cmd *cobra.Command) {
	cmd.Flags().VarP(f, "selector", "s", `only messages that match, such as "region = 'EU' AND total > 100"`)
}

func (*selectorFlag) Type() string     { return "selector" }
func (f *selectorFlag) String() string { return string(*f) }

// Set refuses a blank selector, which is most often a shell variable that is
// not set, and would match everything.
func (f *selectorFlag) Set(text string) error {
	if strings.TrimSpace(text) == "" {
		return errors.New("it is blank: write TRUE to match every message")
	}
	*f = selectorFlag(text)
	_, err := message.ParseSelector(text)
	return err
}

// canonicalID is an ID as it is stored. It may be typed in either case.
func canonicalID(id string) string { return strings.ToUpper(strings.TrimSpace(id)) }

// withIDs narrows the selector, if there are IDs, to messages that have one of
// them as their ID or dead ID.
func (f *selectorFlag) withIDs(ids []string) (string, error) {
	if len(ids) == 0 {
		return f.String(), nil
	}
	literals := make([]string, len(ids))
	for i, id := range ids {
		literals[i] = "'" + strings.ReplaceAll(canonicalID(id), "'", "''") + "'"
	}
	list := " IN (" + strings.Join(literals, ",") + ")"
	expression := "JMSMessageID" + list + " OR " + message.DeadID + list
	if *f != "" {
		expression = "(" + expression + ") AND (" + f.String() + ")"
	}
	if _, err := message.ParseSelector(expression); err != nil {
		return "", invalid("the IDs do not fit a selector, which holds about 140 of them: %w", err)
	}
	return expression, nil
}
