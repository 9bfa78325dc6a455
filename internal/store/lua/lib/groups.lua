--- @include entry
-- Only the head of a group is in a lane or backing off. The rest wait aside, on
-- a ring of links in one hash: n<node> is the next node and p<node> the one
-- before. The group's own name is the node that closes the ring.

-- Lets a new message in. Returns its ID if it has to wait aside.
local function admit(box, e)
  if e.group ~= '' then
    local key, g = box.key .. ':groups', e.group
    local last = call('HGET', key, 'p' .. g)
    if last then
      local id = set_aside(box, e)
      call('HSET', key, 'n' .. last, id, 'p' .. id, last, 'n' .. id, g, 'p' .. g, id)
      return id
    end
    call('HSET', key, 'n' .. g, g, 'p' .. g, g)
  end
  enqueue(box, e)
  return nil
end

local function leave_group(box, id)
  local key = box.key .. ':groups'
  local links = call('HMGET', key, 'p' .. id, 'n' .. id)
  if not links[1] then return end
  call('HSET', key, 'n' .. links[1], links[2], 'p' .. links[2], links[1])
  call('HDEL', key, 'p' .. id, 'n' .. id)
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
      return enqueue(box, e)
    end
    id = call('HGET', key, 'n' .. g)
  end
  call('HDEL', key, 'n' .. g, 'p' .. g)
end
