--- @include tenants
--- @include timers
-- Only the head of a group is in a lane, backing off or parked. The rest wait aside, on
-- a ring of links in one hash: n<node> is the next node and p<node> the one
-- before. The group's own name is the node that closes the ring.

local function let_in(box, e)
  if box.grouping then return tenants.let_in(box, e) end
  return enqueue(box, e)
end

local function link(box, g, last, node)
  call('HSET', box.key .. ':groups', 'n' .. last, node, 'p' .. node, last, 'n' .. node, g, 'p' .. g, node)
end

-- Adds a node to the end of a group, unless the group has ended.
local function join_ring(box, g, node)
  local last = call('HGET', box.key .. ':groups', 'p' .. g)
  if last then link(box, g, last, node) end
end

-- Lets a new message in. Returns its ID if it has to wait aside.
local function admit(box, e)
  local g = e.group
  if g == '' then return enqueue(box, e) end
  local last = call('HGET', box.key .. ':groups', 'p' .. g)
  if not last then
    call('HSET', box.key .. ':groups', 'n' .. g, g, 'p' .. g, g)
  elseif box.grouping and tenants.holds(box, g, e.m) then
    call('HDEL', box.key .. ':held', g) -- it is replayed, and is the head again
  else
    local id = set_aside(box, e)
    link(box, g, last, id)
    return id
  end
  return let_in(box, e)
end

local function leave_group(box, id)
  local key = box.key .. ':groups'
  local links = call('HMGET', key, 'p' .. id, 'n' .. id)
  if not links[1] then return end
  call('HSET', key, 'n' .. links[1], links[2], 'p' .. links[2], links[1])
  call('HDEL', key, 'p' .. id, 'n' .. id)
  if string.sub(id, 1, 1) == TICK_NODE then timers.end_tick(box, string.sub(id, 2)) end
end

-- The head of the group has ended: the next message takes its place.
local function advance_group(box, g)
  local key = box.key .. ':groups'
  local id = call('HGET', key, 'n' .. g)
  while id and id ~= g do
    local e = load_entry(box, 'a', id)
    leave_group(box, id)
    if e then
      unindex(box, e, 'a', id)
      call('HDEL', box.key .. ':aside', id)
      spend(#e.m)
      return let_in(box, e)
    end
    id = call('HGET', key, 'n' .. g)
  end
  call('HDEL', key, 'n' .. g, 'p' .. g)
end

-- Does advance_group for each group in box.headless, with a few commands for many groups.
-- It leaves to that function every case but an empty group and a bare message.
local function advance_groups(box)
  local groups = box.headless
  if not groups then return end
  box.headless = nil
  local key, aside, at_once = box.key .. ':groups', box.key .. ':aside', fits(box, 200)
  for from = 1, #groups, at_once do
    local count, fields = math.min(at_once, #groups - from + 1), {}
    for i = 1, count do fields[i] = 'n' .. groups[from + i - 1] end
    local ids, id_fields = call('HMGET', key, unpack(fields)), {}
    for i = 1, count do
      ids[i] = ids[i] or groups[from + i - 1]
      id_fields[i] = 'n' .. ids[i]
    end
    local stored, nexts = call('HMGET', aside, unpack(ids)), call('HMGET', key, unpack(id_fields))
    local links, unlinked, moved = {}, {}, {}
    for i = 1, count do
      local g, id = groups[from + i - 1], ids[i]
      local bar = stored[i] and nexts[i] and not box.grouping and string.find(stored[i], '|', 1, true)
      local x = bar and string.sub(stored[i], 1, bar - 1)
      local is_bare = x and bare_group(x)
      if is_bare then
        call('XADD', lane_key(box, string.sub(x, 1, 1)), '*', 'm', string.sub(stored[i], bar + 1), 'x', x)
        local n = #links
        links[n + 1] = fields[i]
        links[n + 2] = nexts[i]
        links[n + 3] = 'p' .. nexts[i]
        links[n + 4] = g
        moved[#moved + 1] = id
      end
      if is_bare or id == g then
        unlinked[#unlinked + 1] = id_fields[i]
        unlinked[#unlinked + 1] = 'p' .. id
      else
        advance_group(box, g)
      end
    end
    if #unlinked > 0 then call('HDEL', key, unpack(unlinked)) end
    if #moved > 0 then
      call('HSET', key, unpack(links))
      call('HDEL', aside, unpack(moved))
    end
  end
end
