--- @include mailbox
-- A hold is the entries of one lane that a commit ends.

-- Reads the definition at ARGV[a]. Without a member, the entries must not be leased.
-- Operands: ID and size; if rich, the marks and when to return (0: never).
local function read_hold(a)
  local rich = ARGV[a + 6] == '1'
  return {
    hold = true, box = mailbox(ARGV[a + 1], ARGV[a + 2]), lane = ARGV[a + 3], member = ARGV[a + 4], reason = ARGV[a + 5],
    rich = rich, width = rich and 4 or 2, low = ARGV[a + 7], high = ARGV[a + 8], owned = {}, ended = {},
  }, a + 9
end

local function find_owned(h)
  local owned, list = h.owned, pending(lane_key(h.box, h.lane), h.low, h.high, '1000000', h.member)
  for i = 1, #list do owned[list[i][1]] = true end
  h.last = #list > 0 and list[#list][1]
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
