-- Adds a member to a mailbox, and creates the subscription if need be. joinArgs in
-- layout.go explains the arguments.
--
-- Replies:
--   ok      the time, whether the subscription is new, its selectors if they differ
--   taken   the reason, then the same values
--   stale   the shard has another kind or number of partitions
--- @include members
--- @include selectors

local args = {
  kind = ARGV[1],
  subscription = ARGV[2],
  mode = ARGV[3],
  selector = ARGV[4],
  consumer = ARGV[5],
  member = ARGV[6],
  lease = tonumber(ARGV[7]),
  terms = ARGV[8],
  commits_sql = ARGV[9] == '1',
  version = ARGV[10],
  partitions = ARGV[11],
  role = ARGV[12],
  sweep_until = tonumber(ARGV[13]),
  wanted = ARGV[14],
  expected = ARGV[15],
  backfill = tonumber(ARGV[16]),
}

local base, sub, mode, selector = KEYS[1], args.subscription, args.mode, args.selector
local ends, sweeps = int(now + args.lease), now <= args.sweep_until

local shape = call('HMGET', base, 'kind', 'partitions')
if shape[1] ~= args.kind or shape[2] ~= args.partitions then return { 'stale' } end
pass_maxmemory()

local topic, box = args.kind == 'topic', mailbox(base, sub)
local stored_mode, stored_selector = subscription(base, sub)
local created = topic and not (box and stored_mode)
if stored_mode and is_durable(stored_mode) and not is_durable(mode) then return { 'taken', 'durable', now, 0, '' } end

-- Makes the subscription keep what this consumer wants. In a new partition it also
-- keeps, for one lease, what the consumers that are expected to join want.
local function want(lease_end)
  local stand_in = args.expected ~= '' and (created or stored_mode == 'ahead') and ends .. ' ' .. args.expected or nil
  if topic and (box.mix or stand_in or args.wanted ~= list_item(stored_selector or '')) then
    update_selectors(box, args.version, { [args.consumer] = lease_end .. ' ' .. args.wanted, expected = stand_in }, false)
  end
end

local function selectors() return box and box.mix and call('HGET', box.key, 'selectors') or '' end

-- A listener that is refused becomes a standby. The subscription keeps what its
-- selector matches, for when it takes over.
local function refuse(reason)
  if box and args.role ~= 'consumer' then
    want(ends)
    finish()
  end
  return { 'taken', reason, now, 0, selectors() }
end

if args.role == 'standby' then return refuse('exclusive') end
box = box or create_mailbox(base, sub, topic and args.backfill or 0)

local other_mode, other_selector = topic and stored_mode ~= mode, topic and not is_selected(box, selector)
local in_the_way = false
local members = call('ZRANGE', box.key .. ':members', 0, -1, 'WITHSCORES')
for i = 1, #members, 2 do
  if consumer_of(members[i]) ~= args.consumer then
    local exclusive = mode == 'exclusive' or terms_of(call('HGET', box.key .. ':terms', members[i])).exclusive
    local reason = exclusive and 'exclusive' or other_mode and 'mode' or other_selector and args.role == 'consumer' and 'selector'
    if sweeps and tonumber(members[i + 1]) < now then
      in_the_way = in_the_way or reason or other_selector
    elseif reason then
      return refuse(reason)
    end
  end
end
if in_the_way then expel_lapsed(box) end

if other_mode then
  stored_selector = selector
  call('HSET', base, 'sub:' .. sub, mode .. ' ' .. selector, 'version', args.version)
end
want('0')
if created and mode == 'transient' and terms_of(args.terms).rate > 0 then inherit_turn(box) end
for _, lane in ipairs(words(box.lanes)) do create_stream(lane_key(box, lane)) end
create_stream(bell_key(box, args.member))
call('ZADD', box.key .. ':members', ends, args.member)
if box.listed then call('ZADD', base .. ':rounds', 'LT', ends, sub) end
call('HSET', box.key .. ':terms', args.member, args.terms)
if args.commits_sql then call('HSET', box.key, 'sql', '1') end
set_gate(box)
finish()
return { 'ok', now, created and 1 or 0, selectors() }
