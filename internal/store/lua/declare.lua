-- Reads a shard's description, and creates or updates it if asked to.
--
-- ARGV: how (read, create or update), new version, kind, partition, partitions,
-- number of settings, the settings as field and value, then name and
-- description of each subscription to create ahead of its consumers.
-- Returns "gone", or "ok", whether the shard is new, and its hash.
--- @include subscriptions

local base, how, version = KEYS[1], ARGV[1], ARGV[2]
local kind = call('HGET', base, 'kind')
local created = not kind
if created and how == 'read' then return { 'gone' } end
pass_maxmemory()

if created then
  kind = ARGV[3]
  call('HSET', base, 'kind', kind, 'partition', ARGV[4], 'partitions', ARGV[5], 'version', version)
end

local function set(field, value)
  if call('HGET', base, field) ~= value then call('HSET', base, field, value, 'version', version) end
end

if (created or how == 'update') and kind == ARGV[3] then
  local first_sub = 7 + 2 * tonumber(ARGV[6])
  for i = 7, first_sub - 1, 2 do set(ARGV[i], ARGV[i + 1]) end
  for i = first_sub, kind == 'topic' and #ARGV or 0, 2 do
    -- Once a consumer has joined, its selector counts.
    local mode = subscription(base, ARGV[i])
    if not mode or mode == 'ahead' then set('sub:' .. ARGV[i], ARGV[i + 1]) end
    if not mode and not is_durable(subscription(base, ARGV[i])) then
      -- A stand-in keeps it from being swept before its consumers have come over.
      call('ZADD', create_mailbox(base, ARGV[i]).key .. ':members', int(now + 10000), 'expected.0')
    end
  end
end
for _, sub in ipairs(subscriptions(base)) do
  if call('EXISTS', base .. ':m:' .. sub) == 0 then create_mailbox(base, sub) end
end
return { 'ok', created and 1 or 0, call('HGETALL', base) }
