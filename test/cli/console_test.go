package cli_test

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/internal/testenv/rig"
)

// A runningConsole is a command that serves the console until its test ends.
type runningConsole struct {
	system
	at  addresses
	log *rig.Log // its standard error
}

func (s system) startConsole(args ...string) runningConsole {
	c := runningConsole{system: s, log: rig.NewLog(s.T)}
	cmd := s.command(append(args, "--json", "--listen", "127.0.0.1:0")...)
	cmd.Stderr = c.log
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	stdout, err := cmd.StdoutPipe()
	require.NoError(s, err)
	require.NoError(s, cmd.Start())
	s.Cleanup(func() {
		_ = cmd.Wait() // the code tells
		require.Zero(s, cmd.ProcessState.ExitCode())
	})
	require.NoError(s, json.NewDecoder(stdout).Decode(&c.at))
	return c
}

// ask calls a route of the console, with POST if there is a body.
func (c runningConsole) ask(route, body string) (status int, answer string) {
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(c.Context(), method, c.at.Console+"api/"+route, strings.NewReader(body))
	require.NoError(c, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(c, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(c, err)
	return response.StatusCode, string(text)
}

// answer is ask for a call that must succeed.
func (c runningConsole) answer(route, body string) string {
	c.Helper()
	status, answer := c.ask(route, body)
	require.Equal(c, http.StatusOK, status, "%s: %s", route, answer)
	return answer
}

func TestConsoleAndDevLogEachChange(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{"console"}, {"dev", "--broker", "127.0.0.1:0", "--stomp", "", "--websocket", ""}} {
		t.Run(args[0], func(t *testing.T) {
			t.Parallel()
			s := newSystem(t, testenv.Redis(t))
			c := s.startConsole(args...)
			if c.at.URL != "" {
				s.url = c.at.URL
			}
			s.run("", "queue", "create", "Orders")
			c.answer("pause?name=Orders", `{"paused": true}`)
			testenv.Eventually(t, "a line in the log", func() bool { return len(c.log.Lines("route=/api/pause")) == 1 })
			require.Regexp(t, `paused\\":true.* destination=Orders .* peer=127\.0\.0\.1:`, c.log.Lines("route=/api/pause")[0])
		})
	}
}
