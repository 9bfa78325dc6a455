-- Applies units of work. A unit settles deliveries and stores messages, whole or
-- not at all. Repeating a call changes nothing and reports the same verdicts.
--
-- KEYS[1] is the sender's record. ARGV: sequence number, deadline, number of
-- definitions, the definitions, then the units. A unit is its shape, which
-- lists definitions by number, followed by their operands.
--
-- Returns a status (ok, late, stale or broken), the time, and then the stale
-- shards, or the verdicts of refused units and the outboxes written to.
--- @include limits

local RECORD_LIFE = 60000 -- well past any deadline
local LONG_OUTBOX = 10000
local OVERSHOOT = 16 * 1024 * 1024 -- per mailbox, past maxmemory
local UNCONFIRMED = 2 ^ 52

local record, seq = KEYS[1], ARGV[1]
local last = call('GET', record)
if last then
  local last_seq, verdicts = string.match(last, '^(%d+) (.*)$')
  if last_seq == seq then
    pass_maxmemory()
    call('SET', record, last, 'PX', RECORD_LIFE) -- something for WAIT to confirm
    return { verdicts == '?' and 'broken' or 'ok', now, verdicts }
  end
  if number(last_seq) > tonumber(seq) then return { 'late', now } end
end
if now > tonumber(ARGV[2]) then return { 'late', now } end

local at = 3
local function arg()
  at = at + 1
  return ARGV[at]
end

local defs, holds, stale, define = {}, {}, { 'stale', now }, {}

function define.shard()
  local base = arg()
  local version = arg()
  local s = call('HMGET', base, 'version', 'maxMessages', 'maxBytes', 'whenFull')
  if s[1] ~= version then stale[#stale + 1] = base end
  local shard = { base = base, max_messages = number(s[2]), max_bytes = number(s[3]), when_full = s[4] }
  shard.limited = shard.max_messages > 0 or shard.max_bytes > 0
  shard.evicts = shard.limited and (s[4] == 'remove-oldest' or s[4] == 'remove-low-priority')
  return shard
end

-- Operands: the marker, if marked.
function define.unit()
  local a = at
  at = at + 6
  return {
    home = ARGV[a + 1], chain = ARGV[a + 2], deadline = tonumber(ARGV[a + 3]),
    marked = ARGV[a + 4] == '1', forced = ARGV[a + 5] == '1', bounded = ARGV[a + 6] == '1',
  }
end

-- Ends entries of one lane. Without a member, they must not be leased.
-- Operands: ID and size; if rich, the marks and when to return (0: never).
function define.hold()
  local a = at
  at = at + 8
  local rich = ARGV[a + 6] == '1'
  local h = {
    hold = true, box = mailbox(ARGV[a + 1], ARGV[a + 2]), lane = ARGV[a + 3], member = ARGV[a + 4],
    reason = ARGV[a + 5], rich = rich, width = rich and 4 or 2, low = ARGV[a + 7], high = ARGV[a + 8], owned = {}, ended = {},
  }
  holds[#holds + 1] = h
  return h
end

-- Stores messages. Without a shard they go to the outbox, and if the plan has a
-- target they may. Operands: the message; if rich, its marks, due time, dedupe
-- key and the end of the dedupe window.
function define.plan()
  local a = at
  at = at + 5
  local rich = ARGV[a + 4] == '1'
  local p = { shard = defs[ARGV[a + 1]], lane = ARGV[a + 2], target = ARGV[a + 3], rich = rich, width = rich and 5 or 1, boxes = {} }
  for i = 1, tonumber(ARGV[a + 5]) do
    p.boxes[i] = mailbox(p.shard.base, arg())
    if not p.boxes[i] then stale[#stale + 1] = p.shard.base end
  end
  return p
end

for i = 1, tonumber(ARGV[3]) do
  local read = define[arg()]
  defs[int(i)] = read()
end
if #stale > 2 then return stale end

-- The first write tells whether Redis is at maxmemory.
local out_of_memory = failed(redis.pcall('SET', record, seq .. ' ?', 'PX', RECORD_LIFE))
if out_of_memory then
  pass_maxmemory()
  call('SET', record, seq .. ' ?', 'PX', RECORD_LIFE)
end

for _, h in ipairs(holds) do
  if h.box and h.member ~= '' then
    local owned, list = h.owned, pending(lane_key(h.box, h.lane), h.low, h.high, 1000000, h.member)
    for i = 1, #list do owned[list[i][1]] = true end
  end
end
for _, box in ipairs(box_list) do
  promote(box)
  if not out_of_memory then box.over = 0 end
end

local function is_repeat(p, a)
  return p.rich and ARGV[a + 3] ~= '' and number(call('ZSCORE', p.shard.base .. ':dedupe', ARGV[a + 3])) > now
end

local function full_mailbox(p, a)
  if not p.shard.limited or is_repeat(p, a) then return nil end
  for _, box in ipairs(p.boxes) do
    if not has_room(p.shard, box, #ARGV[a]) then return box end
  end
  return nil
end

local function is_unleased(h, id)
  return h.box and (h.lane == 'a' or not is_leased(lane_key(h.box, h.lane), id)) and load_entry(h.box, h.lane, id) ~= nil
end

-- Past maxmemory only settles go on, and they may add little more than they free.
local function fits_memory(steps, a)
  local growth, source = 0, nil
  for _, step in ipairs(steps) do
    if step.hold then
      source = step.box
      growth = growth - tonumber(ARGV[a + 1])
    else
      growth = growth + #ARGV[a] * math.max(1, #step.boxes)
    end
    a = a + step.width
  end
  if not source or (growth > 0 and source.over + growth > OVERSHOOT) then return false end
  source.over = math.max(0, source.over + growth)
  return true
end

local function refusal(unit, steps, first)
  local a = first
  for i = 1, #steps do
    local step = steps[i]
    if step.hold then
      if not (step.owned[ARGV[a]] or (step.member == '' and is_unleased(step, ARGV[a]))) then return 'gone' end
    elseif step.target == '' then
      local box = step.shard.limited and full_mailbox(step, a)
      if box then return 'full ' .. box.sub end
    elseif unit.bounded and backlog(unit.home, step.target).length >= LONG_OUTBOX then
      return 'backlog ' .. step.target
    end
    a = a + step.width
  end
  if out_of_memory and not unit.forced and not fits_memory(steps, first) then return 'memory' end
  return nil
end

local function settle(h, a)
  local box, id = h.box, ARGV[a]
  if h.reason ~= '' then count_drop(box.key, h.reason) end
  if h.member == '' then
    local e = load_entry(box, h.lane, id)
    return e and remove(box, h.lane, id, e)
  end
  h.owned[id] = nil
  h.ended[#h.ended + 1] = id
  if not h.rich then return account_end(box, tonumber(ARGV[a + 1])) end
  local due, e = tonumber(ARGV[a + 3]), new_entry('', ARGV[a + 2], h.lane)
  unindex(box, e, h.lane, id)
  local stored = due > 0 and load_entry(box, h.lane, id)
  if stored then
    e.m = stored.m
    box.stirred = true
    if due < now then send_back(box, h.lane, e) else schedule(box, e, due) end
    return
  end
  if due > 0 then count_drop(box.key, 'lost') end
  account_end(box, tonumber(ARGV[a + 1]))
  if e.group ~= '' then advance_group(box, e.group) end
end

local function store(unit, p, a)
  local m, shard = ARGV[a], p.shard
  if p.target ~= '' then
    p.backlog = p.backlog or backlog(unit.home, p.target)
    if not shard or p.backlog.length > 0 or full_mailbox(p, a) then return forward(unit.home, p.target, m) end
  end
  local e, due = nil, 0
  if p.rich then
    if is_repeat(p, a) then return count_drop(shard.base, 'duplicate') end
    if ARGV[a + 3] ~= '' then call('ZADD', shard.base .. ':dedupe', ARGV[a + 4], ARGV[a + 3]) end
    e = new_entry(m, ARGV[a + 1], p.lane)
    due = tonumber(ARGV[a + 2])
  end
  local size, list = #m, p.boxes
  if #list == 0 then count_drop(shard.base, 'unrouted') end
  for i = 1, #list do
    local box, aside = list[i], nil
    if not e then
      call('XADD', box.keys[p.lane] or lane_key(box, p.lane), '*', 'm', m)
      box.stirred = true
    elseif due >= now then
      aside = schedule(box, e, due)
    else
      aside = admit(box, e)
    end
    box.bytes = box.bytes + size
    box.came = box.came + 1
    if size > box.big then box.big = size end
    if shard.evicts then evict(shard, box, m, aside) end
  end
end

local shapes = {}
local function parse_shape(text)
  local names = words(text)
  local shape = { unit = defs[names[1]], steps = {}, width = 0 }
  for i = 2, #names do
    shape.steps[i - 1] = defs[names[i]]
    shape.width = shape.width + defs[names[i]].width
  end
  shapes[text] = shape
  return shape
end

local verdicts, broken_chains, position, argc = {}, {}, 0, #ARGV
local a = at + 1
while a <= argc do
  local shape = shapes[ARGV[a]] or parse_shape(ARGV[a])
  local unit, steps, marker = shape.unit, shape.steps, nil
  a = a + 1
  if unit.marked then
    marker = ARGV[a]
    a = a + 1
  end
  if not (marker and call('ZSCORE', unit.home .. ':markers', marker)) then
    local verdict = (broken_chains[unit.chain] and 'skipped')
      or (unit.deadline > 0 and now > unit.deadline and 'late')
      or refusal(unit, steps, a)
    if verdict then
      verdicts[#verdicts + 1] = int(position) .. ' ' .. verdict
      if unit.chain ~= '0' then broken_chains[unit.chain] = true end
    else
      if marker then call('ZADD', unit.home .. ':markers', int(UNCONFIRMED), marker) end
      local b = a
      for i = 1, #steps do
        local step = steps[i]
        if step.hold then settle(step, b) else store(unit, step, b) end
        b = b + step.width
      end
    end
  end
  a = a + shape.width
  position = position + 1
end

-- Acknowledging last makes a duplicate, not a loss, of a script that fails.
for _, h in ipairs(holds) do
  for i = 1, #h.ended, 500 do
    local key, j = lane_key(h.box, h.lane), math.min(i + 499, #h.ended)
    call('XACK', key, GROUP, unpack(h.ended, i, j))
    call('XDEL', key, unpack(h.ended, i, j))
  end
end
finish()

local summary = table.concat(verdicts, '\n')
call('SET', record, seq .. ' ' .. summary, 'PX', RECORD_LIFE)
return { 'ok', now, summary, outboxed }
