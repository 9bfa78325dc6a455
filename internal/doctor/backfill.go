package doctor

import "fmt"

// riskyLag is the BackfillLag from which trimming is close.
const riskyLag = 80

func (m mailbox) gap() []Finding {
	if m.Gap == 0 {
		return nil
	}
	return Remedy{Action: ForgetGap}.offer(m.finding(Warning, BackfillGap,
		fmt.Sprintf("its backfill has missed up to %s, which trimming took first", count(m.Gap, "message")),
		fmt.Sprintf("what they held must come from elsewhere; before the next backfill, raise the topic's retain or retain_bytes; `%s` ends this finding",
			m.command("subscription forget-gap"))))
}

func (m mailbox) backfill() []Finding {
	if m.Backfill == 0 {
		return nil
	}
	problem := fmt.Sprintf("its backfill has %s to go", count(m.Backfill, "message"))
	fix := "add consumers"
	if len(m.Consumers) == 0 {
		problem, fix = problem+" and waits for a consumer", "start the service that listens to it"
	}
	switch {
	case m.BackfillLag >= riskyLag:
		return m.finding(Warning, SlowBackfill, problem+", and trimming is about to take the oldest of them, or does already",
			fmt.Sprintf("%s, or keep more with `%s` and --retain or --retain-bytes", fix, Command("topic create", m.status.Destination.String())))
	case len(m.Consumers) == 0:
		return m.finding(Info, SlowBackfill, problem+"; until it ends, new messages too are kept only as long as the topic retains them", fix)
	default:
		return nil
	}
}
