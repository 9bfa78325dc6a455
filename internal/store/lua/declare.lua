-- Reads a shard's description, and creates or updates it if args.how says so. The
-- rest of the arguments are pairs: first field and value of each setting, then name
-- and description of each subscription to create ahead of its consumers.
--
-- Replies:
--   ok      whether the shard is new, its hash
--   gone
--- @include subscriptions

local args = {
  how = ARGV[1],
  version = ARGV[2],
  kind = ARGV[3],
  partition = ARGV[4],
  partitions = ARGV[5],
  backfill = tonumber(ARGV[6]),
  setting_count = tonumber(ARGV[7]),
  rest = 8,
}

local base, how, version = KEYS[1], args.how, args.version
local kind = call('HGET', base, 'kind')
local created = not kind
if created and how == 'read' then return { 'gone' } end
pass_maxmemory()

if created then
  kind = args.kind
  call('HSET', base, 'kind', kind, 'partition', args.partition, 'partitions', args.partitions, 'version', version)
end

local function set(field, value)
  if call('HGET', base, field) ~= value then call('HSET', base, field, value, 'version', version) end
end

-- A journal that is turned off has the value 0 until upkeep has deleted it. Each mailbox
-- knows whether there is one, so that an acknowledgement need not look.
local function set_retain(value)
  local before = number(call('HGET', base, 'retain'))
  if before == tonumber(value) then return end
  set('retain', value)
  for _, sub in ipairs(subscriptions(base)) do
    local key = base .. ':m:' .. sub
    if value == '0' then call('HDEL', key, 'journal') elseif call('EXISTS', key) == 1 then call('HSET', key, 'journal', '1') end
  end
end

if (created or how == 'update') and kind == args.kind then
  local first_sub = args.rest + 2 * args.setting_count
  for i = args.rest, first_sub - 1, 2 do
    if ARGV[i] == 'retain' then set_retain(ARGV[i + 1]) else set(ARGV[i], ARGV[i + 1]) end
  end
  for i = first_sub, kind == 'topic' and #ARGV or 0, 2 do
    -- Once a consumer has joined, its mode and selector win over the declared ones.
    local mode = subscription(base, ARGV[i])
    if not mode or mode == 'ahead' then set('sub:' .. ARGV[i], ARGV[i + 1]) end
    if not mode and not is_durable(subscription(base, ARGV[i])) then
      -- Upkeep deletes a non-durable subscription without members. This placeholder
      -- member gives its consumers ten seconds to join.
      call('ZADD', create_mailbox(base, ARGV[i]).key .. ':members', int(now + 10000), 'expected.0')
    end
  end
end
local subs = subscriptions(base, kind)
for first = 1, #subs, 500 do
  local last, keys = math.min(first + 499, #subs), {}
  for i = first, last do keys[#keys + 1] = base .. ':m:' .. subs[i] end
  if call('EXISTS', unpack(keys)) < #keys then
    for i, key in ipairs(keys) do
      if call('EXISTS', key) == 0 then create_mailbox(base, subs[first + i - 1], kind == 'topic' and args.backfill or 0) end
    end
  end
end
return { 'ok', created and 1 or 0, call('HGETALL', base) }
