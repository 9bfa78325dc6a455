package cli_test

import (
	"bufio"
	"io"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/message"
)

func TestDropLeavesWhatArrivesWhileItAsks(t *testing.T) {
	t.Parallel()
	s := newSystem(t, testenv.Redis(t))
	client := s.client()
	send := func(body string) {
		_, err := client.Send(t.Context(), message.DMQ, body)
		require.NoError(t, err)
	}
	send("first")
	send("second")

	cmd := s.command("dmq", "drop", "--all")
	terminal, err := pty.Start(cmd)
	require.NoError(t, err)
	t.Cleanup(func() { _ = terminal.Close() })
	screen := bufio.NewReader(terminal)
	question, err := screen.ReadString('?')
	require.NoError(t, err)
	require.Contains(t, question, "remove 2 messages")

	send("later")
	_, err = io.WriteString(terminal, "y\n")
	require.NoError(t, err)
	answer, _ := io.ReadAll(screen) // a terminal ends with an error
	require.NoError(t, cmd.Wait())
	require.Contains(t, string(answer), "Dropped 2 messages")
	require.Equal(t, "later", s.run("", "dmq", "show", "--all", "--raw"))
}
