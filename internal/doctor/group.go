package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/eilbote/eilbote/internal/admin"
)

func (m mailbox) groups() []Finding {
	r := m.snapshot.Restraints[m.name()]
	return slices.Concat(m.blockedGroups(), m.heldGroups(r), m.pausedGroups(r), m.throttledGroups(r))
}

// moreGroups stands for those of some groups in one state that get no finding of their own.
func (m mailbox) moreGroups(severity Severity, kind Kind, groups int, state admin.GroupState) []Finding {
	if groups <= mostNamed {
		return nil
	}
	return Remedy{Action: ListGroups, State: state}.offer(m.finding(severity, kind, "the same holds for "+count(int64(groups-mostNamed), "more group"),
		fmt.Sprintf("list them with `%s`", m.command("group list --state "+string(state)))))
}

func (m mailbox) mayHaveBlockedGroup() bool { return m.Behind > 0 && m.Scheduled > 0 }

// blockedGroups finds groups whose head has failed and waits for its next attempt. A head that
// is only postponed is what its handler asked for.
func (m mailbox) blockedGroups() (found []Finding) {
	sample, rules := m.snapshot.Samples[m.name()], m.snapshot.Restraints[m.name()].Rules
	behind := map[string]int64{}
	for _, s := range sample {
		if s.State == admin.Behind {
			behind[s.Group]++
		}
	}
	var heads []*admin.Stored
	for _, s := range sample {
		if s.State == admin.Scheduled && s.DeliveryTime.Before(m.snapshot.Now) && behind[s.Group] > 0 && s.Attempts > 0 && !rules[s.Group].Paused {
			heads = append(heads, s)
		}
	}
	slices.SortFunc(heads, func(a, b *admin.Stored) int { return strings.Compare(a.ID, b.ID) })
	fix := "fix what makes its handler fail (its log has the message ID); the group moves on when the message succeeds, or dies without HoldGroup"
	remedy := Remedy{Action: ListGroups, State: admin.GroupFailing}
	for _, head := range first(heads) {
		found = append(found, remedy.offer(m.finding(Error, BlockedGroup,
			fmt.Sprintf("group %q holds %s behind message %s, which is next tried in %s after %s", head.Group,
				count(behind[head.Group], "message"), head.ID, age(head.Due.Sub(m.snapshot.Now)), count(int64(head.Attempts), "failed attempt")), fix))...)
	}
	return append(found, m.moreGroups(Error, BlockedGroup, len(heads), admin.GroupFailing)...)
}

func (m mailbox) heldGroups(r admin.Restraints) (found []Finding) {
	var queue string
	if dead, isQueue := strings.CutPrefix(m.status.Dead, "queue:"); isQueue {
		name, _, _ := strings.Cut(dead, "@")
		queue = " --queue=" + quote(name)
	}
	for _, group := range first(r.Held) {
		id, resume := r.Rules[group].HeldBy, m.command("group resume", group)
		fix := fmt.Sprintf("see why with `%s`, fix the cause, then run `%s`; or go on without the message with `%s`",
			Command("dmq show"+queue, id), Command("dmq replay"+queue, id), resume)
		if m.status.Dead == "none" {
			fix = fmt.Sprintf("the message was discarded, so fix the cause (the handler's log has its ID) and run `%s`", resume)
		}
		remedy := Remedy{Action: ReleaseGroup, Group: group, Message: id}
		found = append(found, remedy.offer(m.finding(Error, HeldGroup, fmt.Sprintf("group %q is held since message %s died", group, id), fix))...)
	}
	return append(found, m.moreGroups(Error, HeldGroup, len(r.Held), admin.GroupHeld)...)
}

func (m mailbox) pausedGroups(r admin.Restraints) (found []Finding) {
	idle := slices.DeleteFunc(slices.Clone(r.Paused), func(group string) bool {
		_, stopped := slices.BinarySearch(r.Stopped, group)
		return stopped
	})
	for i, group := range first(slices.Concat(r.Stopped, idle)) {
		severity, problem := Info, fmt.Sprintf("group %q is paused", group)
		if i < len(r.Stopped) {
			severity, problem = Error, problem+", and its messages wait"
		}
		remedy := Remedy{Action: ResumeGroup, Group: group}
		found = append(found, remedy.offer(m.finding(severity, PausedGroup, problem, fmt.Sprintf("run `%s`", m.command("group resume", group))))...)
	}
	severity := Info
	if len(r.Stopped) > mostNamed {
		severity = Error
	}
	return append(found, m.moreGroups(severity, PausedGroup, len(r.Paused), admin.GroupPaused)...)
}

func (m mailbox) throttledGroups(r admin.Restraints) []Finding {
	if r.Throttled == 0 {
		return nil
	}
	var rates []string
	if each := m.Limits.EachGroup; each.Limit > 0 {
		rates = append(rates, fmt.Sprintf("the listeners allow each group %d per %s", each.Limit, each.Per))
	}
	if r.Limited > 0 {
		rates = append(rates, "an operator has set the rate of "+count(r.Limited, "group"))
	}
	remedy := Remedy{Action: ListGroups, State: admin.GroupThrottled}
	return remedy.offer(m.finding(Info, ThrottledGroup, strings.Join(append([]string{"a rate keeps " + count(r.Throttled, "group") + " waiting"}, rates...), "; "),
		fmt.Sprintf("none is needed; `%s` names them, and `eilbote group limit` with --rate or --reset changes the rate of one", m.command("group list --state throttled"))))
}
