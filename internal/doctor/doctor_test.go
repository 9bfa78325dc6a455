package doctor_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/internal/doctor"
	"github.com/eilbote/eilbote/message"
)

// The script tests of the command line bring each kind about on a real broker.
// These cover the edges between a finding and none.

var (
	now       = time.Unix(1_800_000_000, 0)
	jobs      = message.Queue("Jobs")
	consumers = map[string]string{"c": "worker"}
)

func queue(m admin.MailboxReport) admin.Status {
	return admin.Status{Destination: jobs, Broker: "default", Description: admin.Description{Partitions: 1}, Mailboxes: []admin.MailboxReport{m}}
}

func verdicts(s doctor.Snapshot) (all []string) {
	s.Now = now
	for _, f := range doctor.Diagnose(s) {
		all = append(all, fmt.Sprint(f.Severity, " ", f.Kind))
	}
	return all
}

func TestMailboxes(t *testing.T) {
	limit := admin.Limits{Concurrency: 2}
	for name, c := range map[string]struct {
		admin.MailboxReport
		admin.Settings
		want []string
	}{
		"empty and unused":         {},
		"a backlog being consumed": {MailboxReport: admin.MailboxReport{Ready: 9, Consumers: consumers}},
		"only delayed messages":    {MailboxReport: admin.MailboxReport{Scheduled: 1}, want: []string{"warning no-consumer"}},
		"held by a dead process":   {MailboxReport: admin.MailboxReport{Leased: 1}, want: []string{"error no-consumer"}},
		"paused and empty":         {MailboxReport: admin.MailboxReport{Paused: true}, want: []string{"info paused"}},
		"a pause hides a limit":    {MailboxReport: admin.MailboxReport{Paused: true, Ready: 1, Limits: limit, Consumers: consumers}, want: []string{"error paused"}},
		"a limit without backlog":  {MailboxReport: admin.MailboxReport{Leased: 2, Limits: limit, Consumers: consumers}},
		"room for one more":        {admin.MailboxReport{Ready: 2, Bytes: 200, Consumers: consumers}, admin.Settings{MaxMessages: 3, MaxBytes: 300}, nil},
		"no room in bytes":         {admin.MailboxReport{Ready: 2, Bytes: 200, Consumers: consumers}, admin.Settings{MaxBytes: 299}, []string{"error full"}},
		"evicting":                 {admin.MailboxReport{Ready: 3, Consumers: consumers}, admin.Settings{MaxMessages: 3, WhenFull: "remove-oldest"}, []string{"warning full"}},
	} {
		status := queue(c.MailboxReport)
		status.Settings = c.Settings
		require.Equal(t, c.want, verdicts(doctor.Snapshot{Statuses: []admin.Status{status}}), name)
	}
}

func TestDeadQueueIsKnownByNameAndBroker(t *testing.T) {
	for dead, want := range map[string]string{"queue:Jobs": "warning dead-messages", "queue:Jobs2": "error no-consumer", "queue:Jobs@other": "error no-consumer"} {
		source := admin.Status{Destination: message.Queue("Source"), Broker: "default"}
		source.Dead = dead
		require.Equal(t, []string{want}, verdicts(doctor.Snapshot{Statuses: []admin.Status{source, queue(admin.MailboxReport{Ready: 1})}}), dead)
	}
}

func TestSelectors(t *testing.T) {
	examine := func(selectors ...string) []string {
		p := admin.Presence{Broker: "default"}
		for _, selector := range selectors {
			p.Listens = append(p.Listens, admin.Listening{Destination: "Jobs", Selector: selector})
		}
		m := &admin.Stored{Message: &message.Message{Properties: message.Properties{"n": int64(1)}}, State: admin.Ready}
		return verdicts(doctor.Snapshot{
			Statuses: []admin.Status{queue(admin.MailboxReport{Ready: 1, Consumers: consumers})}, Presences: []admin.Presence{p},
			Samples: map[doctor.Mailbox][]*admin.Stored{{Destination: jobs}: {m}},
		})
	}
	require.Equal(t, []string{"error no-match"}, examine("n = 2", "n = 3"))
	require.Empty(t, examine("n = 2", "n = 1"))
	require.Empty(t, examine("n = 2", ""))
}

func TestDelayedMessageBlocksNoGroup(t *testing.T) {
	examine := func(deliveryTime time.Time) []string {
		m := &message.Message{Header: message.Header{Group: "g", DeliveryTime: deliveryTime}}
		return verdicts(doctor.Snapshot{
			Statuses: []admin.Status{queue(admin.MailboxReport{Scheduled: 1, Behind: 1, Consumers: consumers})},
			Samples:  map[doctor.Mailbox][]*admin.Stored{{Destination: jobs}: {{Message: m, State: admin.Scheduled, Attempts: 1}, {Message: m, State: admin.Behind}}},
		})
	}
	require.Equal(t, []string{"error blocked-group"}, examine(now.Add(-time.Minute)))
	require.Empty(t, examine(now.Add(time.Minute)))
}

func TestOutboxIsReportedOnce(t *testing.T) {
	examine := func(lag time.Duration, cause string) []doctor.Finding {
		p := admin.Presence{Broker: "default", App: "shop", Outboxes: []admin.OutboxPresence{{Target: "queue:Jobs", Length: 4, Oldest: now.Add(-lag), Error: cause}}}
		return doctor.Diagnose(doctor.Snapshot{Now: now, Presences: []admin.Presence{p, p}})
	}
	require.Empty(t, examine(time.Second, ""))
	require.Len(t, examine(time.Minute, ""), 1)
	findings := examine(time.Second, "connection refused")
	require.Len(t, findings, 1)
	require.Contains(t, findings[0].Problem, "4 messages for queue:Jobs for up to 1s: connection refused")
}

func TestConsumerOfTheFirstRelease(t *testing.T) {
	status := queue(admin.MailboxReport{Consumers: consumers, Outdated: []string{"worker"}})
	require.Empty(t, verdicts(doctor.Snapshot{Statuses: []admin.Status{status}}))
	status.Timers, status.NextTimer = 1, now.UnixMilli()
	require.Equal(t, []string{"warning unfired-timers"}, verdicts(doctor.Snapshot{Statuses: []admin.Status{status}}))
	status.NewFormat = true
	sender := admin.Presence{Format: 2, Broker: "default", Sends: []string{"Jobs"}}
	require.Equal(t, []string{"error old-process"}, verdicts(doctor.Snapshot{Statuses: []admin.Status{status}, Presences: []admin.Presence{sender}}))
}

func TestFindingsAboutManySchedulesAndGroupsAreFew(t *testing.T) {
	r := admin.Restraints{Rules: map[string]admin.GroupRules{}}
	var schedules []admin.Timer
	for i := range 1000 {
		name := fmt.Sprintf("%04d", i)
		r.Paused, r.Held = append(r.Paused, name), append(r.Held, name)
		schedules = append(schedules, admin.Timer{Name: name, Due: now.Add(-time.Hour), Schedule: message.Schedule{Cron: "@daily"}})
	}
	r.Stopped = r.Paused[999:]
	findings := doctor.Diagnose(doctor.Snapshot{
		Now: now, Statuses: []admin.Status{queue(admin.MailboxReport{})},
		Restraints: map[doctor.Mailbox]admin.Restraints{{Destination: jobs}: r}, Schedules: map[message.Destination][]admin.Timer{jobs: schedules},
	})
	require.Len(t, findings, 3*6)
	require.Equal(t, `the schedule "0000" is 1h0m0s late: no running process fires it`, findings[0].Problem)
	require.Equal(t, "the same holds for 995 more timers", findings[5].Problem)
	require.Equal(t, `group "0999" is paused, and its messages wait`, findings[12].Problem)
	require.Equal(t, doctor.Info, findings[13].Severity)
}

func TestRemedies(t *testing.T) {
	groups := admin.Restraints{Held: []string{"a", "\xff"}, Paused: []string{"b"}, Rules: map[string]admin.GroupRules{"a": {HeldBy: "id"}}}
	schedules := []admin.Timer{{Name: "late", Due: now.Add(-time.Hour)}, {Name: "paused", Paused: true, Due: now}, {Name: "retired", Declared: true, Due: now}}
	var remedies []doctor.Remedy
	for _, f := range doctor.Diagnose(doctor.Snapshot{
		Now: now, Statuses: []admin.Status{queue(admin.MailboxReport{Ready: 1, Paused: true, Gap: 1})},
		Restraints: map[doctor.Mailbox]admin.Restraints{{Destination: jobs}: groups}, Schedules: map[message.Destination][]admin.Timer{jobs: schedules},
	}) {
		remedies = append(remedies, f.Remedy)
	}
	require.ElementsMatch(t, []doctor.Remedy{
		{}, // no consumer
		{Action: doctor.Resume},
		{Action: doctor.ForgetGap},
		{Action: doctor.ReleaseGroup, Group: "a", Message: "id"},
		{Action: doctor.ListGroups}, // for the key that is not UTF-8
		{Action: doctor.ResumeGroup, Group: "b"},
		{Action: doctor.ListTimers, Timer: "late"},
		{Action: doctor.ResumeTimer, Timer: "paused"},
		{Action: doctor.CancelTimer, Timer: "retired"},
	}, remedies)
}
