package doctor

import (
	"unicode/utf8"

	"github.com/eilbote/eilbote/internal/admin"
)

// An Action is a change that ends a finding, or the place at which to look into it.
type Action string

// The actions. Each applies to the destination and the subscription of its finding.
const (
	Resume       Action = "resume"
	ChangeLimits Action = "change-limits"
	ForgetGap    Action = "forget-gap"
	Triage       Action = "triage" // of a dead queue
	Browse       Action = "browse"
	ResumeGroup  Action = "resume-group"  // with Group
	ReleaseGroup Action = "release-group" // with Group and Message
	ListGroups   Action = "list-groups"   // with State if it is about one
	ResumeTimer  Action = "resume-timer"  // with Timer
	CancelTimer  Action = "cancel-timer"  // with Timer
	ListTimers   Action = "list-timers"   // with Timer if it is about one
	ListStuck    Action = "list-stuck"    // with Saga
)

// A Remedy is the Fix of a finding in a form that a program can offer. It is zero if the fix
// lies outside Eilbote, such as starting a service.
type Remedy struct {
	Action  Action           `json:"action"`
	Group   string           `json:"group,omitempty"`
	Message string           `json:"message,omitempty"` // the ID of the one that holds the group
	State   admin.GroupState `json:"state,omitempty"`
	Timer   string           `json:"timer,omitempty"`
	Saga    string           `json:"saga,omitempty"`
}

// offer gives findings a remedy.
func (r Remedy) offer(findings []Finding) []Finding {
	if !utf8.ValidString(r.Group) { // in JSON it would name another group
		r = Remedy{Action: ListGroups}
	}
	for i := range findings {
		findings[i].Remedy = r
	}
	return findings
}
