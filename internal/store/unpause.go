package store

import "github.com/oklog/ulid/v2"

// UnpauseGroup resumes a group's deliveries, and releases no hold: it names a holder that no message is.
func UnpauseGroup() GroupChange {
	var nobody ulid.ULID
	return GroupChange{step: "resume", holder: string(nobody[:])}
}
