package systems

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/eilbote/eilbote/bench/harness"
)

// BullMQ is the name of the peer that runs in Node.js.
const BullMQ = "bullmq-1x64-autopipe"

// InstallBullMQ installs the peer's packages, unless they are there.
func InstallBullMQ() error {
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

// RunBullMQ runs the named workloads on an empty Redis.
func RunBullMQ(addr string, workloads ...string) harness.Metrics {
	cmd := exec.CommandContext(ctx, "node", "bench.mjs", addr, "1", strings.Join(workloads, ","), "6000")
	cmd.Dir, cmd.Env, cmd.Stderr = "bullmq", append(os.Environ(), "AUTOPIPE=1"), os.Stderr
	out, err := cmd.Output()
	harness.Must(err)
	var result struct{ Metrics harness.Metrics }
	harness.Must(json.Unmarshal(out, &result))
	return result.Metrics
}
