package store

import (
	"reflect"
	"time"
)

// Each struct here is the layout of one script's arguments: its fields are sent in
// their order. The script's table args gives the same names to the same positions,
// and TestGoAndLuaAgreeOnEveryLayout compares the two. Lists come last.
//
// A Version is the one that the shard gets if the script changes its description.
// A SweepUntil is the time in Redis up to which leases that have run out may be ended.
type (
	aloneArgs struct {
		Subscription, Member, Lane, ID string
	}
	backfillArgs struct {
		Subscription, Place, Verdicts string
	}
	controlArgs struct {
		Subscription string
		Fields       []string // pairs of field and value
	}
	cursorArgs struct {
		Name, From, To string
	}
	declareArgs struct {
		How, Version, Kind    string
		Partition, Partitions int
		Backfill              time.Duration // of the subscriptions that it creates
		SettingCount          int
		Settings              []string // pairs of field and value
		Subscriptions         []string // pairs of name and description
	}
	declaredArgs struct {
		Step, Name, Candidate string
		Started               int64
		Queue                 string
		Names                 []string
	}
	destroyArgs struct {
		DespiteConsumers bool
	}
	directoryArgs struct {
		Step, Name string
		Count      int64
		Cursor     string
	}
	dueArgs struct {
		Client string
		Claim  time.Duration
	}
	groupArgs struct {
		Subscription, Step string
		Group, Name        string // its mark and its key
		Rate               int
		Per                time.Duration
		Holder             string // the binary ID of a message
	}
	ingestArgs struct {
		Base, Name, From string
		Units            int
		After            []string // and then the arguments of a commit
	}
	inspectArgs struct {
		All          bool
		Subscription string
		Members      bool
	}
	joinArgs struct {
		Kind             string // that the shard must have
		Subscription     string
		Mode, Selector   string
		Consumer, Member string
		Lease            time.Duration
		Terms            string // as lua/lib/members.lua describes them
		CommitsSQL       bool
		Version          string
		Partitions       int // that the shard must have
		Role             string
		SweepUntil       int64
		Wanted           string // Selector and Terms.AlsoKeep, from listSelectors
		Expected         string // Terms.Expected, from listSelectors
		Backfill         time.Duration
	}
	journalArgs struct {
		From int64
		Keys []string // binary IDs
	}
	leaveArgs struct {
		Subscription, Member, Version string
		Keep                          []string // each an Entry.Place
	}
	markersArgs struct {
		Grace   time.Duration
		Prefix  string
		Markers []string
	}
	outboxArgs struct {
		Step, Target string
		Positions    []string
	}
	pageArgs struct {
		Subscription, Lane, Cursor string
		WithLeased                 bool
	}
	purgeArgs struct {
		Subscription string
	}
	raiseArgs struct {
		Format int
	}
	registerArgs struct {
		Format           int
		Client, Presence string
		Lease            time.Duration
		SweepUntil       int64
		Listeners        string // one in each line
		Temporary        []string
	}
	reshapeArgs struct {
		Apply         bool
		Version, Kind string
		Partitions    int
	}
	ringArgs struct {
		Subscription, Member string
	}
	scanArgs struct {
		Suffix, Cursor string
	}
	takeArgs struct {
		Subscription, Member string
		Count                int
		Manner               string
		Mix                  string   // the token of the selectors that the member knows
		Lanes                string   // that were scanned for Chosen
		Chosen               []string // pairs of lane and ID
	}
	timerArgs struct {
		Step, Name   string
		Score        int64
		WithMessages bool
	}
	unsettledArgs struct {
		Subscription string
		LeasedFor    time.Duration
	}
	unsubscribeArgs struct {
		Subscription, Version string
	}
	upkeepArgs struct {
		Lease                          time.Duration
		SweepUntil                     int64
		Version, Scope, Watcher        string
		ExpiryGrain, SubscriptionCount int
		Subscriptions                  []string
		Members                        []string // pairs of subscription and member
	}
	withdrawArgs struct {
		Subscription, Consumer, Version string
	}
)

// A commit's arguments are commitArgs, the definitions and the units, as
// lua/lib/call.lua describes. A definition is its kind and then its fields. In
// them Base is a Shard, and Rich says that further operands follow the usual ones.
type (
	commitArgs struct {
		Sequence, Deadline int64
		Shape              any // a string: the shape of all units, or empty if they differ
		Definitions        int
	}
	unitDefinition struct {
		Home                    string
		Chain                   int
		Deadline                int64
		Marked, Forced, Bounded bool
	}
	holdDefinition struct {
		Base, Subscription, Lane, Member, Dropped string
		Rich                                      bool
		Low, High                                 *string // the range of its entries' IDs
		StopsGroup                                bool
		Note                                      string
	}
	firingDefinition struct {
		Base string
	}
	shardDefinition struct {
		Base, Version string
	}
	planDefinition struct {
		ShardNumber   string // of a shardDefinition, or "0" for none
		Lane          int
		Target        string
		Rich          bool
		Timer         string // a TimerAction
		Item          string
		Copies        int
		Subscriptions []string
	}
)

// appendFields appends the fields of a layout to a command. A duration is sent in
// milliseconds, and go-redis sends a bool as 1 or 0.
func appendFields(command []any, layout any) []any {
	fields := reflect.ValueOf(layout)
	for i := range fields.NumField() { //nolint:modernize // Value.Fields also builds a StructField for each, and this is the hot path
		field := fields.Field(i).Interface()
		switch value := field.(type) {
		case time.Duration:
			command = append(command, value.Milliseconds())
		case []string:
			for _, item := range value {
				command = append(command, item)
			}
		default:
			command = append(command, field)
		}
	}
	return command
}
