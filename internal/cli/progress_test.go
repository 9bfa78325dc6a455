package cli

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestProgress(t *testing.T) {
	for name, c := range map[string]struct {
		terminal bool
		total    int64
		takes    time.Duration
		want     string
	}{
		"quick work is silent":  {true, 0, 900 * time.Millisecond, ""},
		"a log gets few lines":  {false, 5000, 7 * time.Second, "purging: 1,200 of 5,000\npurging: 1,200 of 5,000\n"},
		"a terminal is cleared": {true, 0, 1300 * time.Millisecond, "\r\x1b[Kpurging: 1,200\r\x1b[Kpurging: 1,200\r\x1b[K"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var shown strings.Builder
				p := newProgress(&shown, c.terminal, "purging", c.total)
				p.set(1200)
				time.Sleep(c.takes)
				p.stop()
				require.Equal(t, c.want, shown.String())
			})
		})
	}
}
