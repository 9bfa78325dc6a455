--- @include base
-- A mailbox's state hash is read once, changed in memory and written by save.

local boxes, box_list = {}, {}

-- Returns nil if the mailbox does not exist.
local function mailbox(base, sub)
  local key = base .. ':m:' .. sub
  if boxes[key] then return boxes[key] end
  local s = call('HMGET', key, 'lanes', 'bytes', 'in', 'out', 'big', 'due', 'expiry', 'waiting', 'sql', 'over')
  if not s[1] then return nil end
  local box = {
    base = base, sub = sub, key = key, lanes = s[1], keys = {},
    bytes = number(s[2]), came = number(s[3]), went = number(s[4]), big = number(s[5]),
    due = number(s[6]), expiry = number(s[7]), waiting = s[8] or '', sql = s[9] == '1', over = number(s[10]),
  }
  boxes[key] = box
  box_list[#box_list + 1] = box
  return box
end

local function create_stream(key) redis.pcall('XGROUP', 'CREATE', key, GROUP, '0-0', 'MKSTREAM') end

-- Lanes are read by priority, returning ones first. The lane "t" is never read.
local function lane_rank(lane)
  local back, priority = string.match(lane, '^(r?)(%d)$')
  if not priority then return -1 end
  return tonumber(priority) * 2 + #back
end

-- Returns a lane's key, and creates the lane at its first use.
local function lane_key(box, lane)
  local key = box.keys[lane]
  if key then return key end
  key = box.key .. ':' .. lane
  box.keys[lane] = key
  if not string.find(' ' .. box.lanes .. ' ', ' ' .. lane .. ' ', 1, true) then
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

local function is_leased(key, id) return #pending(key, id, id, 1) > 0 end

local function count_leased(box)
  local n = 0
  for _, lane in ipairs(words(box.lanes)) do n = n + (pending(lane_key(box, lane))[1] or 0) end
  return n
end

local function count_in_lanes(box)
  local n = 0
  for _, lane in ipairs(words(box.lanes)) do n = n + call('XLEN', lane_key(box, lane)) end
  return n
end

local function count_all(box) return count_in_lanes(box) + call('HLEN', box.key .. ':aside') end

-- The ID up to which a lane has been handed out.
local function handed_out(key)
  local groups = redis.pcall('XINFO', 'GROUPS', key)
  local info = not failed(groups) and groups[1] or {}
  for i = 1, #info, 2 do
    if info[i] == 'last-delivered-id' then return info[i + 1] end
  end
  return '0-0'
end

local function unread(key, count) return call('XRANGE', key, '(' .. handed_out(key), '+', 'COUNT', count) end

-- How many of this mailbox's entries may be read at once.
local function fits(box, count) return math.max(1, math.min(count, math.floor(8000000 / (box.big + 1)))) end

local function bell_key(box, member) return box.key .. ':bell:' .. member end

-- Wakes a member that is blocked on its bell. The next take clears the bell.
local function ring(box, member)
  local key = bell_key(box, member)
  if call('XLEN', key) == 0 then call('XADD', key, 'NOMKSTREAM', '*', 'm', '') end
end

-- box.stirred wakes the members that found nothing to take; box.alarm wakes all.
local function save(box)
  if box.alarm then
    for _, member in ipairs(call('ZRANGE', box.key .. ':members', 0, -1)) do ring(box, member) end
  elseif box.stirred and box.waiting ~= '' then
    for _, member in ipairs(words(box.waiting)) do ring(box, member) end
  end
  if box.alarm or box.stirred then box.waiting = '' elseif not box.dirty then return end
  if box.bytes <= 0 then
    box.bytes = 0
    box.big = 0
  end
  call('HSET', box.key, 'bytes', int(box.bytes), 'in', int(box.came), 'out', int(box.went), 'big', int(box.big),
    'due', int(box.due), 'expiry', int(box.expiry), 'waiting', box.waiting, 'over', int(box.over))
end
