package browsertest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/launcher"

	"github.com/eilbote/eilbote/internal/testenv"
)

var sharedBrowser = testenv.Shared(launch, executable())

// A chromium is a running browser.
type chromium struct {
	*rod.Browser
	process *launcher.Launcher
}

func launch(_ context.Context, path string) (chromium, error) {
	process := launcher.New().Bin(path).
		Leakless(false). // would unpack and run a binary of its own
		NoSandbox(os.Geteuid() == 0).
		Set("disable-gpu").Set("disable-quic").Set("no-first-run").Set("disable-sync").
		Set("disable-background-networking").Set("disable-component-update")
	address, err := process.Launch()
	if err != nil {
		return chromium{}, fmt.Errorf("start Chromium: %w", err)
	}
	c := chromium{rod.New().ControlURL(address).NoDefaultDevice(), process}
	if err := c.Connect(); err != nil {
		c.Stop()
		return chromium{}, fmt.Errorf("connect to Chromium: %w", err)
	}
	return c, nil
}

func (c chromium) Stop() {
	c.process.Kill()
	c.process.Cleanup()
}

// executable returns "" if there is no browser.
func executable() string {
	if path := os.Getenv("EILBOTE_TEST_BROWSER"); path != "" {
		return path
	}
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}

func requireBrowser(t testing.TB) {
	t.Helper()
	const missing = "no browser: install chromium, or name one in EILBOTE_TEST_BROWSER"
	switch {
	case executable() != "":
	case os.Getenv("CI") != "":
		t.Fatal(missing)
	default:
		t.Skip(missing)
	}
}
