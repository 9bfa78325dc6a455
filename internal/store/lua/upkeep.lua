-- Renews leases and does one bounded step of a shard's upkeep. The rest of the
-- arguments are pairs of subscription and member, one for each lease.
--
-- Up to args.sweep_until it also sweeps: it expels the members whose lease has run
-- out. After an outage every lease looks like that, so a caller asks for a sweep
-- only once it has been in contact for a whole lease.
--
-- Replies:
--   ok      the time, the shard's version, the next due time, the next expiry, the
--           next timer, the members that are gone, the targets of the outbox, the
--           subscriptions that are being backfilled
--   more    the same values; work is left, so call again
--- @include members
--- @include selectors

local args = { lease = tonumber(ARGV[1]), sweep_until = tonumber(ARGV[2]), version = ARGV[3], rest = 4 }

local base, lease, sweeps = KEYS[1], args.lease, now <= args.sweep_until
pass_maxmemory()

local gone = {}
for i = args.rest, #ARGV, 2 do
  local key, member = base .. ':m:' .. ARGV[i] .. ':members', ARGV[i + 1]
  if call('ZSCORE', key, member) then call('ZADD', key, int(now + lease), member) else gone[#gone + 1] = member end
end

-- Entries that someone deleted by hand leave a wrong byte count, and groups that
-- wait for a head that is gone. This repairs both once the lanes are empty.
local function heal(box)
  if count_in_lanes(box) > 0 or call('EXISTS', box.key .. ':schedule') == 1 then return end
  if call('EXISTS', box.key .. ':groups') == 1 then
    for _, link in ipairs(call('HRANDFIELD', box.key .. ':groups', 200)) do
      local g = string.match(link, '^n([#@].*)$')
      if g and not (box.grouping and tenants.is_kept_back(box, g)) then advance_group(box, g) end
    end
  elseif box.bytes ~= 0 then
    box.bytes = 0
  end
end

local function sweep(box)
  expel_lapsed(box)
  end_if_deserted(box, args.version)
  if not box.deleted then heal(box) end
end

local due, expiry, backfilled = 0, 0, {}
for _, sub in ipairs(subscriptions(base)) do
  local box = budget > 0 and mailbox(base, sub)
  if box then
    expire(box)
    promote(box)
    if box.grouping then tenants.tend(box) end
    if is_past(box.timer) then call('HDEL', box.key, 'timer') end
    if sweeps then sweep(box) end
    if box.mix then update_selectors(box, args.version, {}, sweeps) end
    if box.backfill and not box.deleted then backfilled[#backfilled + 1] = sub end
    due = sooner(due, box.due)
    expiry = sooner(expiry, box.expiry)
  end
end

for i = args.rest, #ARGV, 2 do
  local box = boxes[base .. ':m:' .. ARGV[i]]
  if box then bells.remind(box, ARGV[i + 1]) end
end

for _, key in ipairs({ base .. ':dedupe', base .. ':markers' }) do
  local old = budget > 0 and due_members(key) or {}
  if #old > 0 then
    call('ZREM', key, unpack(old))
    budget = budget - #old
  end
end

local shard = call('HMGET', base, 'version', 'timer', 'retain')
local untrimmed = shard[3] and journal.trim(journal.open(base))
finish()
-- A backfill needs the journal's figures to count what it has missed.
if shard[3] == '0' and not untrimmed and #backfilled == 0 and budget > 0 then
  journal.delete(journal.open(base))
  call('HDEL', base, 'retain')
end

local more = budget <= 0 or is_past(due) or is_past(expiry) or untrimmed
return { more and 'more' or 'ok', now, shard[1] or '', due, expiry, number(shard[2]), gone, outbox_targets(base), backfilled }
