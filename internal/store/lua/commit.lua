-- Applies units of work. A unit settles deliveries, stores messages and changes timers,
-- whole or not at all. lib/call.lua has the layout of the arguments.
--
-- Replies, each with the time as its first value:
--   plain      the fast commit applied every unit
--   ok         the verdicts of refused units, the outboxes written to, the first
--              bytes of each message that its dedupe key dropped
--   repeated   the verdicts of the first run; this one changed nothing
--   late       the call has not run and never will
--   stale      the shards that have changed, and the mailboxes whose outcomes the
--              journal needs; nothing was written
--   broken     the first run of this call failed half-way
--
-- KEYS[1] is the sender's record of its last call, which makes a repeat harmless. It
-- holds the call's sequence number, a space, and then the verdicts, or "?" if the
-- call failed half-way, or "!" if it came late.
--- @include holds
--- @include journal

local RECORD_LIFE = '60000' -- well past any deadline; recordLife in commit.go depends on it

local record = KEYS[1]
local seq, in_time = args.sequence, now <= args.deadline

-- A plain call saves a command: one SET records success and returns the old record.
-- If that shows a repeat, the old record is put back. Then, or if the SET fails at
-- maxmemory, the general commit below takes over.
local acknowledged -- the IDs of a plain call in which some entries had ended already
do -- Lua allows only 200 locals at a time
--- @include plain
  local first, width, hold, recipients, lane, retained = read_plain()
  if first and in_time then
    local last = redis.pcall('SET', record, seq .. ' ', 'PX', RECORD_LIFE, 'GET')
    if last == false or (type(last) == 'string' and number(string.match(last, '^%d+')) < tonumber(seq)) then
      local ran, result = pcall(apply_plain, first, width, hold, recipients, lane, retained)
      if ran and result then return { 'plain', now } end
      call('SET', record, seq .. ' ?', 'PX', RECORD_LIFE)
      if not ran then error(result, 0) end
      acknowledged = hold.ended
    elseif not failed(last) then
      call('SET', record, last, 'PX', RECORD_LIFE)
    end
  end
end

local last = not acknowledged and call('GET', record)
if last then
  local last_seq, verdicts = string.match(last, '^(%d+) (.*)$')
  if last_seq == seq then
    pass_maxmemory()
    call('SET', record, last, 'PX', RECORD_LIFE) -- something for WAIT to confirm
    if verdicts == '!' then return { 'late', now } end
    if verdicts == '?' then return { 'broken', now } end
    return { 'repeated', now, verdicts }
  end
  if number(last_seq) > tonumber(seq) then return { 'late', now } end
end
if not in_time then
  pass_maxmemory()
  call('SET', record, seq .. ' !', 'PX', RECORD_LIFE)
  return { 'late', now }
end

--- @include definitions
if #stale > 0 then return { 'stale', now, stale } end

-- The first write tells whether Redis is at maxmemory.
local out_of_memory = failed(redis.pcall('SET', record, seq .. ' ?', 'PX', RECORD_LIFE))
if out_of_memory then
  pass_maxmemory()
  call('SET', record, seq .. ' ?', 'PX', RECORD_LIFE)
end

for _, h in ipairs(holds) do
  if acknowledged then
    -- Those that were pending until this call are still in the lane.
    for _, id in ipairs(acknowledged) do h.owned[id] = #call('XRANGE', lane_key(h.box, h.lane), id, id) > 0 end
  elseif h.box and h.member ~= '' then
    find_owned(h)
  end
end

--- @include units

-- The score of a marker that markers.lua has not confirmed: a time that never comes.
local UNCONFIRMED = 2 ^ 52

for _, box in ipairs(box_list) do
  promote(box)
  if not out_of_memory then box.over = 0 end
end

-- Count the entries of limited mailboxes now. A settled entry stays in its stream
-- until delete_ended(), so a later count would be too high.
for _, def in ipairs(defs) do
  for _, box in ipairs(def.shard and def.shard.limited and def.boxes or {}) do held(box) end
end

local uniform = args.shape ~= '' and parse_shape(args.shape)
local shapes, verdicts, broken_chains, position, a = {}, {}, {}, 0, at
while a <= #ARGV do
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
        if step.hold then settle(step, b) elseif step.firing then fire(step, b) else store(unit, step, b) end
        b = b + step.width
      end
    end
  end
  a = a + shape.width
  position = position + 1
end

for _, h in ipairs(holds) do
  if #h.ended > 0 then
    acknowledge(h)
    delete_ended(h)
  end
end
for _, box in ipairs(box_list) do advance_groups(box) end
finish()

local summary = table.concat(verdicts, '\n')
call('SET', record, seq .. ' ' .. summary, 'PX', RECORD_LIFE)
return { 'ok', now, summary, outboxed, duplicates }
