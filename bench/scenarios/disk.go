package scenarios

import (
	"os"
	"time"

	"github.com/eilbote/eilbote/bench/harness"
)

// disk times an append and its sync in the temporary folder, where the servers keep their files.
func disk(o harness.Options) harness.Metrics {
	file := must(os.CreateTemp("", "eilbote-"))
	defer os.Remove(file.Name())
	defer file.Close()
	took := make([]time.Duration, o.Size(500))
	for i := range took {
		started := time.Now()
		must(file.Write(body))
		harness.Must(file.Sync())
		took[i] = time.Since(started)
	}
	return harness.Metrics{"write and sync, p50 ms": percentile(took, 50)}
}
