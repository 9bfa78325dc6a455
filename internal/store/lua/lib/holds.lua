--- @include call
--- @include mailbox
-- A hold is the entries of one lane that a commit settles. They must be leased to
-- its member or, if it names none, to nobody.

-- Notes which entries in the hold's range of IDs are leased to its member.
local function find_owned(h)
  local owned, list = h.owned, pending(lane_key(h.box, h.lane), h.low, h.high, '1000000', h.member)
  for i = 1, #list do owned[list[i][1]] = true end
  h.last = #list > 0 and list[#list][1]
end

-- Acknowledges the entries that have ended, and returns how many were pending. This comes after
-- a commit's sends, so that a script that fails half-way duplicates messages and loses none.
local function acknowledge(h)
  local key, ids, n = lane_key(h.box, h.lane), h.ended, 0
  for i = 1, #ids, 500 do n = n + call('XACK', key, GROUP, unpack(ids, i, math.min(i + 499, #ids))) end
  return n
end

local function delete_ended(h)
  local key, ids = lane_key(h.box, h.lane), h.ended
  -- One XTRIM is cheaper than XDEL, and does the same if no earlier entry is still leased.
  if #ids >= 16 and h.last and #pending(key, '-', h.last, 1) == 0 then
    local ms, n = string.match(h.last, '^(%d+)-(%d+)$')
    return call('XTRIM', key, 'MINID', ms .. '-' .. int(tonumber(n) + 1))
  end
  for i = 1, #ids, 500 do call('XDEL', key, unpack(ids, i, math.min(i + 499, #ids))) end
end
