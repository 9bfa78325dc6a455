--- @include holds
--- @include journal
-- The fast commit. Most calls are plain: their units have one shape, nothing can
-- refuse them, and each acknowledges a small entry, appends a small message, or both. For these
-- commit.lua returns before it even defines the functions of the general commit.
-- Both must leave the same keys.

local function needs_upkeep(due, over) return over > 0 or (due > 0 and due < now) end

-- Returns a mailbox's key and its fields bytes, in and big; or nil if a send must do
-- more than append there. It avoids mailbox() and save(), which would take a third of
-- a single send's time in Redis.
local function recipient(key, lane)
  local s = call('HMGET', key, 'lanes', 'bytes', 'in', 'big', 'due', 'over', 'waiting', 'backfill')
  if not s[1] or s[7] or s[8] or not has_lane(s[1], lane) or needs_upkeep(number(s[5]), number(s[6])) then return nil end
  s[1] = key
  return s
end

-- Lists a hold's entries and adds up their sizes. It reports whether all are small and may end.
--
-- Looking each one up is a fifth of what a message costs Redis, so a call that only acknowledges
-- looks up the last. A member reads a lane in order, and a failover loses only the newest
-- writes. So if the last is pending under its name, each other one is too, or has been deleted.
local function read_ended(h, first, width)
  local ARGV, ids, n, bytes = ARGV, h.ended, 0, 0
  for a = first, #ARGV, width do
    local size = ARGV[a + SIZE] + 0
    if size > LARGE then return false end
    n = n + 1
    ids[n] = ARGV[a]
    bytes = bytes + size
  end
  h.bytes = bytes
  if args.shape == ACK and not h.box.journaled then
    h.last = h.high
    return #pending(lane_key(h.box, h.lane), h.high, h.high, 1, h.member) == 1
  end
  find_owned(h)
  local owned = h.owned
  for i = 1, n do
    if not owned[ids[i]] then return false end
  end
  return true
end

-- Returns the first operand, the operands per unit, the hold, the recipients, their
-- lane, and their shard if it has a journal; or nothing, if the call is not plain.
local function read_plain()
  local shape = args.shape
  if shape ~= SEND and shape ~= ACK and shape ~= ACK_AND_SEND then return end
  local unit, a = read_unit(args.rest)
  if unit.deadline ~= 0 or unit.marked then return end
  local width, h, recipients, lane, retained = 0, nil, {}, nil, nil
  if shape ~= SEND then
    -- A plan without a shard has the number that a hold would have.
    if ARGV[a] ~= 'hold' then return end
    h, a = read_hold(a)
    h.box = mailbox(h.base, h.subscription)
    if h.rich or h.member == '' or h.dropped ~= '' or not h.box or (h.box.journaled and h.note == '?') then return end
    if not has_lane(h.box.lanes, h.lane) or needs_upkeep(h.box.due, h.box.over) then return end
    width = h.width
  end
  if shape ~= ACK then
    local shard, p
    shard, a = read_shard(a)
    p, a = read_plan(a)
    if p.rich or p.copies == 0 then return end
    local s = call('HMGET', shard.base, 'version', 'maxMessages', 'maxBytes', 'retain')
    if s[1] ~= shard.version or number(s[2]) > 0 or number(s[3]) > 0 then return end
    if p.target ~= '' and call('EXISTS', unit.home .. ':out:' .. p.target, unit.home .. ':out2:' .. p.target) > 0 then return end
    retained = number(s[4]) > 0 and shard.base
    if retained and p.item ~= 'm' then return end
    lane = p.lane
    for i = 1, p.copies do
      local key = shard.base .. ':m:' .. ARGV[p.rest + i - 1]
      recipients[i] = not (h and h.box.key == key) and recipient(key, lane)
      if not recipients[i] then return end
    end
    width = width + p.width
    local ARGV, most = ARGV, math.min(LARGE, LARGE_FANOUT / math.max(1, p.copies - 1))
    for i = a + width - 1, #ARGV, width do
      if #ARGV[i] > most then return end
    end
  end
  if h and not read_ended(h, a, width) then return end
  return a, width, h, recipients, lane, retained
end

local function journal_plain(first, width, h, lane, retained)
  local outcomes = h and h.box.journaled and #h.note > 1 and journal.open(h.base)
  local messages, field = retained and journal.open(retained), retained and 'm ' .. lane .. ' 0 |'
  local add_outcome, add_message = journal.add_outcome, journal.add_message
  for a = first, #ARGV, width do
    if outcomes then add_outcome(outcomes, h.note, ARGV[a + h.width - 1]) end
    if messages then add_message(messages, field, ARGV[a + width - 1]) end
  end
  journal.flush()
end

-- Reports false if it has only acknowledged the hold's entries, and some of them had ended already.
local function apply_plain(first, width, h, recipients, lane, retained)
  if retained or (h and h.box.journaled) then journal_plain(first, width, h, lane, retained) end
  local ARGV = ARGV
  local count = (#ARGV - first + 1) / width
  for i = 1, #recipients do
    local s = recipients[i]
    local key, bytes, big = s[1] .. ':' .. lane, number(s[2]), number(s[4])
    for a = first + width - 1, #ARGV, width do
      local m = ARGV[a]
      call('XADD', key, '*', 'm', m)
      bytes = bytes + #m
      if #m > big then big = #m end
    end
    call('HSET', s[1], 'bytes', int(bytes), 'in', int(number(s[3]) + count), 'big', int(big))
  end
  if not h then return true end
  if acknowledge(h) < count then return false end
  local box = h.box
  box.bytes = box.bytes - h.bytes
  box.went = box.went + count
  box.stirred = true
  delete_ended(h)
  save(box)
  return true
end
