--- @include sizes
-- A mailbox's state hash is read once, changed in memory and written by save.

local boxes, box_list = {}, {}

-- Returns nil if the mailbox does not exist.
local function mailbox(base, sub)
  local key = base .. ':m:' .. sub
  if boxes[key] then return boxes[key] end
  local s = call('HMGET', key, 'lanes', 'bytes', 'in', 'out', 'big', 'due', 'expiry', 'over', 'waiting', 'sql', 'mix',
    'timer', 'grouping', 'journal', 'backfill', 'large', 'line', 'listed', 'spares')
  if not s[1] then return nil end
  local box = {
    base = base, sub = sub, key = key, lanes = s[1], keys = {}, stored = s,
    bytes = number(s[2]), came = number(s[3]), went = number(s[4]), big = number(s[5]),
    due = number(s[6]), expiry = number(s[7]), over = number(s[8]), waiting = s[9] or '', sql = s[10] == '1',
    mix = s[11], timer = number(s[12]), grouping = s[13], journaled = s[14], backfill = s[15],
    stored_large = s[16], line = s[17], listed = s[18], spares = s[19], stirred = false, alarm = false,
  }
  boxes[key] = box
  box_list[#box_list + 1] = box
  return box
end

local function create_stream(key) redis.pcall('XGROUP', 'CREATE', key, GROUP, '0-0', 'MKSTREAM') end

-- Lanes are read by priority, returning ones first. The lane "t" comes last: it only
-- holds entries that a selector chose, and that are leased already.
local function lane_rank(lane)
  local back, priority = string.match(lane, '^(r?)(%d)$')
  if not priority then return -1 end
  return tonumber(priority) * 2 + #back
end

local function has_lane(lanes, lane) return lanes == lane or string.find(' ' .. lanes .. ' ', ' ' .. lane .. ' ', 1, true) end

-- Returns a lane's key, and creates the lane at its first use.
local function lane_key(box, lane)
  local key = box.keys[lane]
  if key then return key end
  key = box.key .. ':' .. lane
  box.keys[lane] = key
  if not has_lane(box.lanes, lane) then
    create_stream(key)
    local list = words(box.lanes .. ' ' .. lane)
    table.sort(list, function(a, b) return lane_rank(a) > lane_rank(b) end)
    box.lanes = table.concat(list, ' ')
    call('HSET', box.key, 'lanes', box.lanes)
    box.alarm = true
  end
  return key
end

-- XPENDING. A lane that someone deleted comes back empty.
local function pending(key, ...)
  local reply = redis.pcall('XPENDING', key, GROUP, ...)
  if failed(reply) then create_stream(key) return {} end
  return reply or {}
end

local function bell_key(box, member) return box.key .. ':bell:' .. member end

--- @include bells

local function save(box)
  if box.alarm or box.sooner or ((box.stirred or box.declined) and (box.waiting ~= '' or box.line or box.spares)) then
    bells.ring_for(box, box.came > number(box.stored[3]), box.went > number(box.stored[4]))
  end
  if box.large or box.stored_large or box.big > LARGE then sizes.save(box) end
  if box.bytes <= 0 then
    box.bytes = 0
    box.big = 0
  end
  local changes, n = {}, 0
  local names = { 'bytes', 'in', 'out', 'big', 'due', 'expiry', 'over' }
  local values = { box.bytes, box.came, box.went, box.big, box.due, box.expiry, box.over }
  for i = 1, #names do
    if values[i] ~= number(box.stored[i + 1]) then
      changes[n + 1] = names[i]
      changes[n + 2] = int(values[i])
      n = n + 2
    end
  end
  if n > 0 then call('HSET', box.key, unpack(changes)) end
end
