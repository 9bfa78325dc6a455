package scenarios

import "github.com/eilbote/eilbote/bench/harness"

// The scenarios that the report refers to.
const (
	Disk         = "disk"
	Groups       = "1,000 ordered groups"
	InsertAlone  = "insert alone"
	SQLHandler   = "SQL handler"
	SQLBatches   = "SQL batch handler"
	River        = "River"
	Idle         = "idle"
	ShortBacklog = "backlog of 100,000"
	LongBacklog  = "backlog of 1,000,000"
	IdleClients  = "fleet: a message beside idle clients"
	Broadcasts   = "fleet: idle Broadcast listeners"
	WideTopic    = "fleet: a delayed send to a wide topic"
	LargeMessage = "fleet: tiny messages after a large one"
)

// All are the scenarios, in the order in which they run.
var All = []harness.Subject{
	scenario(Groups, always, groups),
	{Name: Disk, Run: disk},
	scenario(InsertAlone, always, bills(15_000, insertAlone)),
	scenario(SQLHandler, always, bills(8000, sqlHandler)),
	scenario(SQLBatches, always, bills(40_000, sqlBatches)),
	scenario(River, once, bills(4000, riverWorker)),
	scenario(Idle, once, idle),
	scenario("topic, 1 subscription", once, topic(1, 40_000)),
	scenario("topic, 10 subscriptions", once, topic(10, 8_000)),
	scenario("topic, 100 subscriptions", once, topic(100, 800)),
	scenario("16 KiB bodies", once, bodies(16<<10, 5_000)),
	scenario("1 MiB bodies", once, bodies(1<<20, 128)),
	scenario("one goroutine", once, alone),
	scenario("request and reply", once, requests),
	scenario("1 ms of network delay", once, delayed),
	scenario("tracing on", once, traced),
	scenario("slow handlers", once, slowHandlers),
	scenario("delayed messages", once, lateness),
	scenario(ShortBacklog, once, sized(100_000, backlog)),
	scenario(LongBacklog, once, sized(1_000_000, backlog)),
	sideBySide(IdleClients, ClientCounts, besideIdleClients),
	sideBySide(Broadcasts, ListenerCounts, idleBroadcasts),
	sideBySide(WideTopic, SubscriptionCounts, delayedToTopic),
	{Name: LargeMessage, Rounds: once, Run: afterLargeMessage},
	scenario("timers: 1,000,000 pending", once, sized(1_000_000, pendingTimers)),
	scenario("timers: 100,000 schedules at once", once, sized(100_000, simultaneousSchedules)),
	scenario("group rates: behind 1,000,000 messages", once, sized(1_000_000, behindThrottledGroup)),
	scenario("group rates: 1,000 groups at 2 a second", once, sized(1000, throttledGroups)),
	scenario("journal: relay", once, sized(50_000, retainedRelay)),
	scenario("journal: history of 1,000,000", once, sized(1_000_000, searchHistory)),
	scenario("journal: backfill of 1,000,000", once, sized(1_000_000, backfill)),
	scenario("sagas: three steps, 3,000 processes", once, sized(3000, threeSteps)),
	scenario("sagas: many replies, PostgreSQL", once, sized(1000, repliesOnPostgres)),
	scenario("sagas: many replies, SQLite", once, sized(1000, repliesOnSQLite)),
	scenario("source: Watermill's entries through kills", once, sized(100_000, killSource)),
	scenario("gateway: beside ActiveMQ", once, besideActiveMQ),
	scenario("gateway: 2,000 idle connections", once, idleConnections),
}
