-- Applies units of work. A unit settles deliveries and stores messages, whole or
-- not at all. Repeating a call changes nothing and reports the same verdicts.
--
-- KEYS[1] is the sender's record. ARGV: sequence number, deadline, the shape of
-- all units (empty if they differ), number of definitions, the definitions, then
-- the units. A shape lists definitions by number. A unit is its shape, unless all
-- have the same, followed by the operands of those definitions.
--
-- Returns a status (ok, late, stale or broken), the time, and then the stale
-- shards, or the verdicts of refused units and the outboxes written to.
--- @include mailbox

local RECORD_LIFE = '60000' -- well past any deadline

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

--- @include definitions
if #stale > 2 then return stale end

-- The first write tells whether Redis is at maxmemory.
local out_of_memory = failed(redis.pcall('SET', record, seq .. ' ?', 'PX', RECORD_LIFE))
if out_of_memory then
  pass_maxmemory()
  call('SET', record, seq .. ' ?', 'PX', RECORD_LIFE)
end

for _, h in ipairs(holds) do
  if h.box and h.member ~= '' then
    local owned, list = h.owned, pending(lane_key(h.box, h.lane), h.low, h.high, '1000000', h.member)
    for i = 1, #list do owned[list[i][1]] = true end
    h.last = #list > 0 and list[#list][1]
  end
end

-- Acknowledging last makes a duplicate, not a loss, of a script that fails.
local function acknowledge(h)
  local key, ids = lane_key(h.box, h.lane), h.ended
  for i = 1, #ids, 500 do call('XACK', key, GROUP, unpack(ids, i, math.min(i + 499, #ids))) end
  -- Trimming is cheaper than deleting, and the same if nothing before is leased.
  if #ids >= 16 and h.last and #pending(key, '-', h.last, 1) == 0 then
    local ms, n = string.match(h.last, '^(%d+)-(%d+)$')
    return call('XTRIM', key, 'MINID', ms .. '-' .. int(tonumber(n) + 1))
  end
  for i = 1, #ids, 500 do call('XDEL', key, unpack(ids, i, math.min(i + 499, #ids))) end
end

local argc, uniform = #ARGV, ARGV[3] ~= '' and parse_shape(ARGV[3])

-- Most calls are many units of one shape that nothing can refuse, with messages
-- that are simply appended. They need none of the code below, not even loaded.
local function is_plain()
  if not uniform or out_of_memory or uniform.unit.marked or uniform.unit.deadline > 0 or #uniform.steps > 2 then return false end
  for i, step in ipairs(uniform.steps) do
    if step.rich then return false end
    if step.hold then
      if i > 1 or step.member == '' or step.reason ~= '' then return false end
      local owned = step.owned
      for a = at, argc, uniform.width do
        if not owned[ARGV[a]] then return false end
      end
    elseif i < #uniform.steps or #step.boxes == 0 or step.shard.limited then
      return false
    elseif step.target ~= '' and call('HEXISTS', uniform.unit.home .. ':out', step.target) == 1 then
      return false
    end
  end
  for _, box in ipairs(box_list) do
    if box.over > 0 or (box.due > 0 and box.due < now) then return false end
  end
  return uniform.width > 0
end

if is_plain() then
  local width, last = uniform.width, uniform.steps[#uniform.steps]
  local count = (argc - at + 1) / width
  for _, box in ipairs(last.boxes or {}) do
    local key, bytes, big = lane_key(box, last.lane), 0, box.big
    for a = at + width - 1, argc, width do
      local m = ARGV[a]
      call('XADD', key, '*', 'm', m)
      bytes = bytes + #m
      if #m > big then big = #m end
    end
    box.bytes = box.bytes + bytes
    box.came = box.came + count
    box.big = big
    box.stirred = true
  end
  local h = holds[1]
  if h then
    local ids, n, bytes = h.ended, 0, 0
    for a = at, argc, width do
      n = n + 1
      ids[n] = ARGV[a]
      bytes = bytes + tonumber(ARGV[a + 1])
    end
    h.box.bytes = h.box.bytes - bytes
    h.box.went = h.box.went + count
    h.box.stirred = true
    acknowledge(h)
  end
  for _, box in ipairs(box_list) do save(box) end
  call('SET', record, seq .. ' ', 'PX', RECORD_LIFE)
  return { 'ok', now }
end

--- @include units
local UNCONFIRMED = 2 ^ 52

for _, box in ipairs(box_list) do
  promote(box)
  if not out_of_memory then box.over = 0 end
end

-- Mailboxes are counted before anything ends, because its entry goes only later.
for _, def in ipairs(defs) do
  for _, box in ipairs(def.shard and def.shard.limited and def.boxes or {}) do held(box) end
end

local shapes, verdicts, broken_chains, position, a = {}, {}, {}, 0, at
while a <= argc do
  local shape = uniform
  if not shape then
    shapes[ARGV[a]] = shapes[ARGV[a]] or parse_shape(ARGV[a])
    shape = shapes[ARGV[a]]
    a = a + 1
  end
  local unit, steps, marker = shape.unit, shape.steps, nil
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

for _, h in ipairs(holds) do
  if #h.ended > 0 then acknowledge(h) end
end
finish()

local summary = table.concat(verdicts, '\n')
call('SET', record, seq .. ' ' .. summary, 'PX', RECORD_LIFE)
return { 'ok', now, summary, outboxed }
