-- Makes a member of a mailbox, and creates the subscription if need be.
--
-- ARGV: expected kind, subscription, mode, selector, consumer, member, lease,
-- terms, whether it commits SQL, new version, expected partitions.
-- Returns "stale", "taken" and the reason, or "ok" and whether the subscription is new.
--- @include members
--- @include subscriptions

local base, kind, sub, mode, selector, consumer, member = KEYS[1], ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5], ARGV[6]
local shape = call('HMGET', base, 'kind', 'partitions')
if shape[1] ~= kind or shape[2] ~= ARGV[11] then return { 'stale' } end
pass_maxmemory()

local stored_mode, stored_selector = subscription(base, sub)
local box = mailbox(base, sub)
local created = kind == 'topic' and not (box and stored_mode)
local changed = kind == 'topic' and (stored_mode ~= mode or stored_selector ~= selector)
if stored_mode and is_durable(stored_mode) and not is_durable(mode) then return { 'taken', 'durable' } end

box = box or create_mailbox(base, sub)
local conflict = false
local members = call('ZRANGE', box.key .. ':members', 0, -1, 'WITHSCORES')
for i = 1, #members, 2 do
  if string.sub(members[i], 1, #consumer + 1) ~= consumer .. '.' then
    local exclusive = mode == 'exclusive' or terms_of(call('HGET', box.key .. ':terms', members[i])).exclusive
    if exclusive or changed then
      if tonumber(members[i + 1]) >= now then
        return { 'taken', exclusive and 'exclusive' or stored_mode ~= mode and 'mode' or 'selector' }
      end
      conflict = true
    end
  end
end
if conflict then expel_lapsed(box) end

if changed then call('HSET', base, 'sub:' .. sub, mode .. ' ' .. selector, 'version', ARGV[10]) end
for _, lane in ipairs(words(box.lanes)) do create_stream(lane_key(box, lane)) end
create_stream(bell_key(box, member))
call('ZADD', box.key .. ':members', int(now + tonumber(ARGV[7])), member)
call('HSET', box.key .. ':terms', member, ARGV[8])
if ARGV[9] == '1' then call('HSET', box.key, 'sql', '1') end
set_gate(box)
finish()
return { 'ok', created and 1 or 0 }
