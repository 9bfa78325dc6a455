--- @include mailbox
-- Looks into a mailbox's lanes.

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

-- How many of this mailbox's entries one command may read. A script that wants more reads on while they are small.
local function fits(box, count) return math.max(1, math.min(count, math.floor(READ_BYTES / (box.big + 1)))) end
