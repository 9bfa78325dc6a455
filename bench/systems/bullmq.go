package systems

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"

	"github.com/eilbote/eilbote/bench/harness"
	"github.com/eilbote/eilbote/internal/servers"
)

// installBullMQ installs the peer's packages, unless they are there.
func installBullMQ() error {
	if _, err := exec.LookPath("npm"); err != nil {
		return fmt.Errorf("%w: BullMQ needs Node.js and npm", servers.ErrMissing)
	}
	if _, err := os.Stat("bullmq/node_modules/bullmq"); err == nil {
		return nil
	}
	cmd := exec.CommandContext(ctx, "npm", "install", "--no-package-lock", "--no-audit", "--no-fund")
	cmd.Dir = "bullmq"
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("npm install: %w: %s", err, out)
	}
	return nil
}

// bullMQ runs the workloads in Node.js.
func bullMQ(start func() harness.Server, n int) func(harness.Options) harness.Metrics {
	return func(o harness.Options) harness.Metrics {
		harness.Must(installBullMQ())
		server := start()
		defer server.Stop()
		cmd := exec.CommandContext(ctx, "node", "bench.mjs", server.Addr, "1",
			strings.Join(o.Workloads, ","), strconv.Itoa(o.Size(n)), strconv.Itoa(o.Size(harness.Paced)))
		cmd.Dir, cmd.Env, cmd.Stderr = "bullmq", append(os.Environ(), "AUTOPIPE=1"), os.Stderr
		out, err := cmd.Output()
		harness.Must(err)
		var result struct{ Metrics harness.Metrics }
		harness.Must(json.Unmarshal(out, &result))
		return result.Metrics
	}
}
