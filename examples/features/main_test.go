package main

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var outputs = map[string][]string{
	"flow": {"paused: 4 ready, 0 in flight", "sent text 1", "sent text 2", "sent text 3", "sent text 4"},
	"groups": {
		"account-7: open", "account-7: deposit failed, and the rest waits for it",
		"account-7: deposit", "account-7: withdraw", "account-7: close",
	},
	"protobuf": {"a lap of 1m23s"},
	"request":  {"van takes the piano", `["bike takes the book" "van takes the book"]`},
}

func TestFeatures(t *testing.T) {
	t.Parallel()
	for name := range features {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var out strings.Builder
			require.NoError(t, run(t.Context(), []string{name}, &out))
			require.Equal(t, outputs[name], strings.Split(strings.TrimSpace(out.String()), "\n"))
		})
	}
}

func TestAnythingElseListsTheFeatures(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{nil, {"grups"}, {"flow", "groups"}} {
		err := run(t.Context(), args, io.Discard)
		for name := range outputs {
			require.ErrorContains(t, err, name)
		}
	}
}
