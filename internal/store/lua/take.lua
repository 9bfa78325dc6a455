-- Leases up to args.count entries to a member, most urgent first and within the
-- mailbox's limits. The manner is one of:
--   take      if it gets too few, the member's bell rings when there may be more
--   glance    the same, but the member will wait in a read of the lanes, if it may
--   choose    like take, among the rest of the arguments: pairs of lane and ID
--
-- It rings other members for the work that it leaves, so a take of none hands a wake-up on.
--
-- Replies:
--   ok      the values that the last statement names
--   gone    the mailbox or the member does not exist
--- @include flow
--- @include rate
--- @include seats

local args = {
  subscription = ARGV[1],
  member = ARGV[2],
  count = tonumber(ARGV[3]),
  manner = ARGV[4],
  mix = ARGV[5],
  lanes = ARGV[6],
  rest = 7,
}

local box, member, wanted = mailbox(KEYS[1], args.subscription), args.member, args.count
if not box or call('EXISTS', bell_key(box, member)) == 0 then return { 'gone' } end
pass_maxmemory()
expire(box)
promote(box)

-- A member whose list of selectors is out of date could take messages that are meant
-- for other consumers. It gets the new list and no entries.
local mix, selectors = box.mix or '', ''
if mix ~= args.mix then
  wanted = 0
  selectors = call('HGET', box.key, 'selectors') or ''
end

local s = call('HMGET', box.key, 'gate', 'limit', 'rate', 'per', 'next', 'turn', 'sleepers', 'seats')
local gate, limit, rate = s[1] or '', number(s[2]), number(s[3])
local asked, allowed, wait, interval, turn = wanted, wanted, 0, 0, 0

if gate == 'paused' then
  allowed = 0
elseif gate == 'limited' then
  -- Each partition has its share of the limits.
  local shard = call('HMGET', KEYS[1], 'partitions', 'partition')
  local parts, part = math.max(1, number(shard[1])), number(shard[2])
  if limit > 0 then
    local share = math.max(1, math.floor(limit / parts) + (part < limit % parts and 1 or 0))
    allowed = math.min(allowed, math.max(0, share - count_leased(box)))
  end
  if rate > 0 then
    -- Turns are evenly spaced. Those of the last 50 ms may still be used, which
    -- makes up for consumers that wake late.
    interval = turn_interval(rate, number(s[4]), parts)
    turn = math.max(next_turn(box, number(s[6]), number(s[5]), interval), micros - 50000)
    local turns = math.max(0, math.floor((micros - turn) / interval) + 1)
    if turns < allowed then
      allowed = turns
      wait = math.ceil((turn + turns * interval - micros) / 1000)
    end
  end
end

-- Parks an entry that has just been read if its group may not go on, and reports that.
local function keep_back(lane, item)
  local e = entry_of(item, lane)
  local group_turn = tenants.wait(box, e.group, true)
  if group_turn == 0 then return false end
  call('XACK', lane_key(box, lane), GROUP, item[1])
  call('XDEL', lane_key(box, lane), item[1])
  unindex(box, e, lane, item[1])
  tenants.park(box, e, group_turn)
  spend(#e.m)
  return true
end

local taken, count, tried, screens, cut_short = {}, 0, 0, box.grouping and tenants.screens(box), false
local room = READ_BYTES

-- Reports whether the lane may have more.
local function read(lane, most)
  local reply = call('XREADGROUP', 'GROUP', GROUP, member, 'COUNT', most, 'STREAMS', lane_key(box, lane), '>')
  local items = reply and reply[1] and reply[1][2] or {}
  for _, item in ipairs(items) do
    if not (screens and keep_back(lane, item)) then
      local m, x = fields_of(item)
      local n = count * 4
      taken[n + 1] = lane
      taken[n + 2] = item[1]
      taken[n + 3] = m
      taken[n + 4] = x
      count = count + 1
      room = room - #m
    end
  end
  return #items == most
end

if args.manner == 'choose' and args.lanes ~= box.lanes then
  -- A lane has appeared since the member scanned, so it must choose again.
  asked = 0
elseif args.manner == 'choose' then
  -- XREADGROUP can lease only the next entry of a stream. So each chosen entry moves
  -- to the lane "t", which has no unread entries, and is read from there.
  for i = args.rest, #ARGV, 2 do
    cut_short = count < allowed and room <= 0
    if count >= allowed or cut_short then break end
    local lane, id = ARGV[i], ARGV[i + 1]
    local e = not is_leased(lane_key(box, lane), id) and load_entry(box, lane, id)
    if e then
      local stirred = box.stirred
      unindex(box, e, lane, id)
      write_marks(e)
      append(box, 't', e)
      call('XDEL', lane_key(box, lane), id)
      read('t', 1)
      box.stirred = stirred
    end
    tried = tried + 1
  end
else
  for _, lane in ipairs(words(box.lanes)) do
    local more = lane ~= 't'
    while more and count < allowed and not cut_short do
      more = read(lane, fits(box, allowed - count))
      cut_short = count < allowed and ((more and budget <= 0) or (count > 0 and room <= box.big))
    end
  end
end

if interval > 0 and count > 0 then store_turns(box, turn + (count - 1) * interval, interval) end
if count < allowed then wait = 0 end

local takes_any, relied_on = args.manner ~= 'choose', false
if wait > 0 and count == 0 and takes_any then
  local place = bells.sleep(box, s[7], s[5] or '0', member)
  relied_on = place and (place > 1 or box.waiting ~= '')
  if not place then wait = 0 end
elseif s[7] and asked == 0 then
  call('HDEL', box.key, 'sleepers')
end
local dry = count < asked and not cut_short and not is_past(box.due)
local waits = dry and wait == 0 and args.manner ~= 'glance'
if box.spares or ((box.waiting ~= '' or box.line) and (box.stirred or box.sooner or not waits)) then bells.stop_waiting(box, member) end

local may_block = args.manner == 'glance' and asked > 0
local needs_seat = may_block and seats.are_needed(box)
if needs_seat then
  may_block = seats.has(box, s[8], member, dry)
  relied_on = relied_on or may_block or dry
elseif s[8] then
  seats.give_up(box, s[8], member)
end
box.declined = takes_any and gate ~= 'paused' and (not dry or (wait > 0 and count > 0))
finish()

local bell = bell_key(box, member)
for _, item in ipairs(call('XRANGE', bell, '-', '+')) do
  call('XACK', bell, GROUP, item[1])
  call('XDEL', bell, item[1])
end
if waits then relied_on = bells.wait(box, member, takes_any) end
if needs_seat and dry and not may_block then bells.wait_as_spare(box, member) end
return {
  'ok', now,
  -- The mailbox: its lanes, the size to assume of an entry, when an entry or timer is next due, its gate.
  box.lanes, box.big, sooner(box.due, box.timer), gate,
  -- The token of its selectors, and their list if the member had another token.
  mix, selectors,
  -- Whether it ran dry, milliseconds until the rate allows more, how many chosen entries were tried.
  dry and 1 or 0, wait, tried,
  -- Whether others may be left asleep because this member waits, and whether it may wait on the lanes.
  relied_on and 1 or 0, may_block and 1 or 0,
  -- Lane, ID, message and marks of each entry.
  taken,
}
