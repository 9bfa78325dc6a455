--- @include limits
--- @include dedupe
--- @include timing
-- Checks and applies one unit of the general commit. A step is a hold h, a plan p or
-- a firing f, and its operands start at ARGV[a].

local LONG_OUTBOX = 10000
local OVERSHOOT = 16 * 1024 * 1024 -- per mailbox, past maxmemory

local duplicates = {}

local function is_fed_from_journal(box, p) return box.backfill and p.shard.retained and p.item == 'm' end

-- A held group may have filled its mailbox, so the replay that releases it needs no room.
local function releases(box, p, a)
  return box.grouping and p.rich and tenants.holds(box, new_entry('', ARGV[a + PLAN_MARKS], p.lane).group, ARGV[a])
end

local function full_mailbox(p, a)
  if not p.shard.limited or is_repeat(p, a) then return nil end
  for _, box in ipairs(p.boxes) do
    if not is_fed_from_journal(box, p) and not has_room(p.shard, box, #ARGV[a]) and not releases(box, p, a) then return box end
  end
  return nil
end

local function is_unleased(h, id)
  return h.box and (h.lane == 'a' or not is_leased(lane_key(h.box, h.lane), id)) and load_entry(h.box, h.lane, id) ~= nil
end

-- At maxmemory a unit is applied only if it settles an entry or fires a timer, so that
-- consumers can drain. Such units may add up to OVERSHOOT more than they free.
local function fits_memory(steps, a)
  local growth, source = 0, nil
  for _, step in ipairs(steps) do
    if step.hold then
      source = step.box
      growth = growth - tonumber(ARGV[a + SIZE])
    elseif step.firing then
      source = steps[1].boxes and steps[1].boxes[1]
      if not source then return true end -- its message goes nowhere, or to the outbox
      if step.fired.schedule == '' then growth = growth - #step.fired.m end
    else
      growth = growth + #ARGV[a] * math.max(1, #step.boxes)
    end
    a = a + step.width
  end
  if not source or (growth > 0 and source.over + growth > OVERSHOOT) then return false end
  source.over = math.max(0, source.over + growth)
  return true
end

-- Returns how many bytes are left below maxmemory, and maxmemory; or nothing, if
-- there is no limit or the server does not tell.
local function free_memory()
  local info = redis.pcall('INFO', 'memory')
  if type(info) ~= 'string' then return end
  local function field(name) return number(string.match(info, '\n' .. name .. ':(%d+)')) end
  local most = field('maxmemory')
  if most > 0 then return most - field('used_memory') + field('mem_not_counted_for_evict'), most end
end

-- Redis checks maxmemory before a script runs, when it holds one copy of each message.
-- So this checks the extra bytes that the copies for further subscriptions take.
local function memory_refusal(steps, first, extra)
  local short = out_of_memory
  if extra > LARGE_FANOUT then
    local free, most = free_memory()
    local overshoot = steps[1].hold and OVERSHOOT or 0
    if free and extra > most + overshoot then return 'oversize ' .. int(extra) end
    short = short or (free and extra > free)
  end
  if short and not fits_memory(steps, first) then return 'memory' end
  return nil
end

-- Returns why a unit cannot be applied, or nil.
local function refusal(unit, steps, first)
  local a, extra = first, 0
  for i = 1, #steps do
    local step = steps[i]
    if step.hold then
      if not (step.owned[ARGV[a]] or (step.member == '' and is_unleased(step, ARGV[a]))) then return 'gone' end
    elseif step.firing then
      step.fired = timing.fireable(step.base, ARGV[a], ARGV[a + VERSION], ARGV[a + TICK_GROUP] ~= '')
      if not step.fired then return 'gone' end
    elseif step.target == '' then
      local box = step.shard.limited and full_mailbox(step, a)
      if box then return 'full ' .. box.sub end
    elseif unit.bounded and backlog(unit.home, step.target).length >= LONG_OUTBOX then
      return 'backlog ' .. step.target
    end
    if step.boxes and #step.boxes > 1 and not is_repeat(step, a) then extra = extra + #ARGV[a] * (#step.boxes - 1) end
    a = a + step.width
  end
  if unit.forced then return nil end
  return memory_refusal(steps, first, extra)
end

-- Ends an entry, or returns it to its mailbox for a retry. acknowledge() follows later.
local function settle(h, a)
  local box, id = h.box, ARGV[a]
  if h.dropped ~= '' then count_drop(box.key, h.dropped) end
  if box.journaled and #h.note > 1 then journal.add_outcome(journal.open(box.base), h.note, ARGV[a + h.width - 1]) end
  if h.member == '' then
    local e = load_entry(box, h.lane, id)
    return e and remove(box, h.lane, id, e)
  end
  h.owned[id] = nil
  h.ended[#h.ended + 1] = id
  if not h.rich then return account_end(box, tonumber(ARGV[a + SIZE])) end
  local group = ARGV[a + RETURN_AT] == '0' and not h.stops_group and not box.grouping and bare_group(ARGV[a + HOLD_MARKS])
  if group and group ~= '' then
    box.headless = box.headless or {}
    box.headless[#box.headless + 1] = group
    return account_end(box, tonumber(ARGV[a + SIZE]))
  end
  local due, e = tonumber(ARGV[a + RETURN_AT]), new_entry('', ARGV[a + HOLD_MARKS], h.lane)
  unindex(box, e, h.lane, id)
  local stored = due > 0 and load_entry(box, h.lane, id)
  if stored then
    e.m = stored.m
    box.stirred = true
    if due < now then send_back(box, h.lane, e) else schedule(box, e, due) end
    return
  end
  if due > 0 then count_drop(box.key, 'lost') end
  account_end(box, tonumber(ARGV[a + SIZE]))
  if h.stops_group and tenants.is_tenant(e.group) then
    tenants.hold(box, e.group, ARGV[a + HOLDER])
  elseif e.group ~= '' then
    advance_group(box, e.group)
  end
end

local function fire(f, a)
  timing.move(f.fired, tonumber(ARGV[a + UPCOMING]), tonumber(ARGV[a + LAST_TICK]), tonumber(ARGV[a + SKIPPED]), ARGV[a + TICK_GROUP])
end

local function change_timer(p, a)
  local base, name, sent = p.shard.base, ARGV[a + TIMER_NAME], tonumber(ARGV[a + SENT])
  if p.timer == 'cancel' then return timing.cancel(base, name, sent) end
  local t = {
    base = base, name = name, token = ARGV[a + TOKEN], m = ARGV[a], due = tonumber(ARGV[a + DUE]),
    schedule = ARGV[a + SCHEDULE], declared = p.timer == 'declare',
  }
  timing.set(t, sent, tonumber(ARGV[a + MAX_DELAY]))
end

local function add_to_journal(p, a)
  local field = p.item
  if field == 'm' then
    local backfilled = {}
    for _, box in ipairs(p.boxes) do
      if box.backfill then backfilled[#backfilled + 1] = box.sub end
    end
    local due_and_marks = p.rich and ARGV[a + DUE] .. ' ' .. ARGV[a + PLAN_MARKS] or '0 '
    field = 'm ' .. p.lane .. ' ' .. due_and_marks .. '|' .. table.concat(backfilled, ' ')
  end
  journal.add_message(journal.open(p.shard.base), field, ARGV[a])
end

-- Stores a message in the plan's mailboxes, or forwards it to the outbox.
local function store(unit, p, a)
  local m, shard = ARGV[a], p.shard
  if p.target ~= '' then
    local behind = not shard or backlog(unit.home, p.target).length > 0
    if behind or full_mailbox(p, a) then return forward(unit.home, p.target, m, nil, p.timer ~= '') end
  end
  local journaled = shard.retained and p.item ~= ''
  if p.rich then
    if is_repeat(p, a) then
      duplicates[#duplicates + 1] = string.sub(m, 1, 64)
      if journaled then
        journal.add_message(journal.open(shard.base), 's ', m)
        journal.add_result(shard.base, '', 'duplicate', m)
      end
      return count_drop(shard.base, 'duplicate')
    end
    if ARGV[a + DEDUPE_KEY] ~= '' then open_window(p, a) end
    if p.timer ~= '' then return change_timer(p, a) end
  end
  if journaled then add_to_journal(p, a) end
  if #p.boxes == 0 then
    count_drop(shard.base, 'unrouted')
    if journaled then journal.add_result(shard.base, '', 'unrouted', m) end
  end
  local e
  for _, box in ipairs(p.boxes) do
    if not is_fed_from_journal(box, p) then
      advance_groups(box)
      -- Waiting aside changes an entry's marks, and the next mailbox needs them as they were.
      e = e or p.rich and new_entry(m, ARGV[a + PLAN_MARKS], p.lane) or plain_entry(m, p.lane)
      local aside = deposit(box, e, p.rich and tonumber(ARGV[a + DUE]) or 0)
      if aside then e = nil end
      if shard.evicts then evict(shard, box, m, aside) end
    end
  end
end
