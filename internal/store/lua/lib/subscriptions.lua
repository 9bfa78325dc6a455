--- @include flow
-- A shard's hash has a field sub:<name> per subscription: a mode, a space and
-- the selector. A queue has one mailbox, whose name is empty.

local function subscriptions_among(fields)
  local list = {}
  for _, field in ipairs(fields) do
    if string.sub(field, 1, 4) == 'sub:' then list[#list + 1] = string.sub(field, 5) end
  end
  return list
end

-- The kind is looked up unless it is given.
local function subscriptions(base, kind)
  if (kind or call('HGET', base, 'kind')) == 'queue' then return { '' } end
  return subscriptions_among(call('HKEYS', base))
end

local function subscription(base, sub) return string.match(call('HGET', base, 'sub:' .. sub) or '', '^(%S+) (.*)$') end

local function is_durable(mode) return mode ~= 'transient' and mode ~= 'broadcast' end

-- A new mailbox starts with the retained messages of the last backfill milliseconds, if that
-- is given. backfill.lua describes its field.
local function create_mailbox(base, sub, backfill)
  local key = base .. ':m:' .. sub
  if call('HSETNX', key, 'lanes', '4') == 0 then return mailbox(base, sub) end
  create_stream(key .. ':4')
  local shard = call('HMGET', base, 'retain', 'patrolled', 'sub:' .. sub)
  if shard[2] and sub ~= '' then
    call('HSET', key, 'listed', '1')
    if (backfill or 0) > 0 or not is_durable(string.match(shard[3] or '', '^%S*')) then call('ZADD', base .. ':rounds', int(now), sub) end
  end
  if number(shard[1]) == 0 then return mailbox(base, sub) end
  call('HSET', key, 'journal', '1')
  if (backfill or 0) > 0 then
    local j = journal.open(base)
    local since = now - math.min(backfill, j.retain)
    local n = journal.segment_at(j, since)
    local segment = journal.segment(j, n)
    if segment.before < j.messages and segment.ended >= since then
      call('HSET', key, 'backfill', table.concat({ int(n), int(segment.before), int(math.max(0, since)), int(j.messages) }, ' '))
    end
  end
  return mailbox(base, sub)
end

local function live_members(box) return call('ZRANGEBYSCORE', box.key .. ':members', int(now), '+inf') end

-- Deletes a mailbox with all it holds. Version is the shard's new version.
local function delete_mailbox(box, version)
  local lost = count_all(box)
  if lost > 0 then count_drop(box.base, 'ended', lost) end
  for _, member in ipairs(call('ZRANGE', box.key .. ':members', 0, -1)) do call('UNLINK', bell_key(box, member)) end
  for _, part in ipairs(words(box.lanes .. ' aside schedule expiry doubt groups members terms line spares rules turns heads held')) do
    call('UNLINK', box.key .. ':' .. part)
  end
  call('UNLINK', box.key)
  for _, list in ipairs(box.listed and { ':due', ':expiry', ':rounds' } or {}) do call('ZREM', box.base .. list, box.sub) end
  call('HDEL', box.base, 'sub:' .. box.sub)
  call('HSET', box.base, 'version', version)
  box.deleted = true
  boxes[box.key] = nil
  spend(0)
end
