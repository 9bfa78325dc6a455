--- @include lanes
-- An entry is a message m, which Lua never parses, and its marks x:
--   priority deliveries attempts losses expiration flags group
-- The flags are r (returned), d (in doubt: SQL work may have committed), c (its last
-- attempt ended in a crash) and h (a parked head). A plain message has no marks.

-- The one exception: every message has its 16-byte ID at the same place.
local function id_of(m) return string.sub(m, 3, 18) end

local function plain_entry(m, lane)
  return { m = m, x = '', priority = lane, deliveries = 0, attempts = 0, losses = 0, expires = 0, flags = '-', group = '' }
end

local function new_entry(m, x, lane)
  local p, d, a, l, e, flags, group = string.match(x, '^(%d) (%d+) (%d+) (%d+) (%d+) (%S+) (%S*)$')
  return {
    m = m, x = p and x or '', priority = p or string.match(lane, '%d') or '4',
    deliveries = number(d), attempts = number(a), losses = number(l), expires = number(e),
    flags = flags or '-', group = group or '',
  }
end

-- Returns the group of marks that have no expiration and no flags, and so are in no index.
local function bare_group(x)
  local _, last = string.find(x, ' 0 - ', 1, true)
  return last and string.sub(x, last + 1)
end

local function has_flag(e, flag) return string.find(e.flags, flag, 1, true) ~= nil end

local function set_flag(e, flag)
  if e.flags == '-' then e.flags = flag elseif not has_flag(e, flag) then e.flags = e.flags .. flag end
end

local function clear_flag(e, flag)
  e.flags = string.gsub(e.flags, flag, '')
  if e.flags == '' then e.flags = '-' end
end

local function write_marks(e)
  e.x = table.concat({ e.priority, int(e.deliveries), int(e.attempts), int(e.losses), int(e.expires), e.flags, e.group }, ' ')
end

-- Returns m and x. The fields of an entry that is not ours become its message.
local function fields_of(item)
  local f = item[2]
  if f[1] == 'm' and #f == 2 then return f[2], '' end
  if f[1] == 'm' and #f == 4 and f[3] == 'x' then return f[2], f[4] end
  return table.concat(f, '\n'), ''
end

local function entry_of(item, lane)
  local m, x = fields_of(item)
  return new_entry(m, x, lane)
end

local function entry_aside(stored)
  local bar = string.find(stored, '|', 1, true) or 0
  return new_entry(string.sub(stored, bar + 1), string.sub(stored, 1, math.max(0, bar - 1)), '')
end

-- The lane "a" stands for the hash of entries that wait aside.
local function load_entry(box, lane, id)
  if lane == 'a' then
    local stored = call('HGET', box.key .. ':aside', id)
    return stored and entry_aside(stored) or nil
  end
  local item = call('XRANGE', lane_key(box, lane), id, id)[1]
  return item and entry_of(item, lane) or nil
end

-- An entry in doubt may have committed its SQL. Only the listener can find out, so
-- such an entry is neither expired nor evicted.
local function is_protected(box, e) return box.sql and has_flag(e, 'd') end

local function index(box, e, lane, id)
  if has_flag(e, 'd') then call('HSET', box.key .. ':doubt', lane .. '/' .. id, '') end
  if e.expires > 0 and not is_protected(box, e) then
    call('ZADD', box.key .. ':expiry', int(e.expires), lane .. '/' .. id)
    if box.expiry == 0 or e.expires < box.expiry then box.expiry = e.expires end
  end
end

local function unindex(box, e, lane, id)
  if has_flag(e, 'd') then call('HDEL', box.key .. ':doubt', lane .. '/' .. id) end
  if e.expires > 0 then call('ZREM', box.key .. ':expiry', lane .. '/' .. id) end
end

local function append(box, lane, e)
  local key, id = lane_key(box, lane), nil
  if e.x == '' then id = call('XADD', key, '*', 'm', e.m) else id = call('XADD', key, '*', 'm', e.m, 'x', e.x) end
  index(box, e, lane, id)
  box.stirred = true
  return id
end

local function enqueue(box, e) append(box, has_flag(e, 'r') and 'r' .. e.priority or e.priority, e) end

-- IDs are padded, so that entries due at the same instant keep their order.
local function set_aside(box, e)
  local id = string.format('%015d', call('HINCRBY', box.key, 'seq', 1))
  if e.x == '' then write_marks(e) end
  call('HSET', box.key .. ':aside', id, e.x .. '|' .. e.m)
  index(box, e, 'a', id)
  return id
end

local function schedule(box, e, due)
  local id = set_aside(box, e)
  call('ZADD', box.key .. ':schedule', int(due), id)
  if box.due == 0 or due < box.due then
    box.due = due
    box.sooner = true
  end
  return id
end
