--- @include base
-- The layout of a commit's arguments. Its Go side is in layout.go and call.go.
--
-- After args come the definitions, numbered from 1, and then the units. A shape
-- lists definitions by number: a unit's own, then a hold for each entry that it
-- settles, a plan for each message that it stores, and a firing if it fires a timer.
-- A unit is its shape, unless args.shape gives one for all, followed by the operands
-- of those definitions.

local args = {
  sequence = ARGV[1],
  deadline = tonumber(ARGV[2]),
  shape = ARGV[3],
  definitions = ARGV[4],
  rest = 5,
}

-- The shapes of a plain call. Definitions are numbered in the order of their first
-- use, which there is: unit, hold if any, shard, plan. A shape names no shard.
local SEND, ACK, ACK_AND_SEND = '1 3', '1 2', '1 2 4'

-- A unit whose copies add more than this to its messages is checked against free memory.
local LARGE_FANOUT = 1024 * 1024

-- A hold's operands are an entry's ID and then, at these distances, its size and, if
-- the hold is rich, its marks and when it returns (0: never). One that stops its
-- entry's group also has what lib/tenants.lua stores about that. One with a note ends with
-- the value of its outcome in lib/journal.lua. The note is that item's field; it is empty if
-- there is no outcome, and "?" if the sender knows of no journal.
local SIZE, HOLD_MARKS, RETURN_AT, HOLDER = 1, 2, 3, 4

-- A plan's operands are a message and then, if the plan is rich, these.
local PLAN_MARKS, DUE, DEDUPE_KEY, DEDUPE_WINDOW = 1, 2, 3, 4

-- A plan that sets or cancels a timer is rich, and goes on with these.
local TIMER_NAME, TOKEN, SENT, MAX_DELAY, SCHEDULE = 5, 6, 7, 8, 9

-- A firing's operands are a timer's name and then these.
local VERSION, UPCOMING, LAST_TICK, SKIPPED, TICK_GROUP = 1, 2, 3, 4, 5

-- Each function reads the definition whose kind is at ARGV[a], and also returns
-- where the next one starts. A width is a number of operands.

-- A marked unit has one operand, its marker.
local function read_unit(a)
  return {
    home = ARGV[a + 1], chain = ARGV[a + 2], deadline = tonumber(ARGV[a + 3]),
    marked = ARGV[a + 4] == '1', forced = ARGV[a + 5] == '1', bounded = ARGV[a + 6] == '1',
  }, a + 7
end

local function read_hold(a)
  local h = {
    base = ARGV[a + 1], subscription = ARGV[a + 2], lane = ARGV[a + 3], member = ARGV[a + 4],
    dropped = ARGV[a + 5], rich = ARGV[a + 6] == '1', low = ARGV[a + 7], high = ARGV[a + 8],
    stops_group = ARGV[a + 9] == '1', note = ARGV[a + 10], hold = true, owned = {}, ended = {},
  }
  h.width = 1 + (h.stops_group and HOLDER or h.rich and RETURN_AT or SIZE) + (#h.note > 1 and 1 or 0)
  return h, a + 11
end

local function read_firing(a)
  return { base = ARGV[a + 1], firing = true, width = 1 + TICK_GROUP }, a + 2
end

local function read_shard(a)
  return { base = ARGV[a + 1], version = ARGV[a + 2] }, a + 3
end

-- The names of a plan's subscriptions start at ARGV[p.rest]. Its item is the start of a
-- field in lib/journal.lua, or empty if its messages are not for the journal.
local function read_plan(a)
  local p = {
    shard_number = ARGV[a + 1], lane = ARGV[a + 2], target = ARGV[a + 3], rich = ARGV[a + 4] == '1',
    timer = ARGV[a + 5], item = ARGV[a + 6], copies = tonumber(ARGV[a + 7]), rest = a + 8,
  }
  p.width = 1 + (p.timer ~= '' and SCHEDULE or p.rich and DEDUPE_WINDOW or 0)
  return p, p.rest + p.copies
end
