-- Renews leases and does one bounded step of a shard's upkeep. The rest of the
-- arguments are subscriptions to visit, and then pairs of subscription and member, one
-- for each lease. On a topic with an agenda, the scope says which others it visits:
--   due       those in which something is due or has expired
--   round     also those of the leases, and in a sweep those that may need one
--   (empty)   all
--
-- Up to args.sweep_until it also sweeps: it expels the members whose lease has run
-- out. After an outage every lease looks like that, so a caller asks for a sweep
-- only once it has been in contact for a whole lease.
--
-- Replies:
--   ok      the time, the shard's version, the next due time, the next expiry, the
--           next timer, the members that are gone, the targets of the outbox, the
--           visited subscriptions that are being backfilled. Times that the caller
--           need not watch are 0.
--   more    the same values; work is left, so call again
--- @include members
--- @include selectors
--- @include visits
--- @include watchers

local args = {
  lease = tonumber(ARGV[1]),
  sweep_until = tonumber(ARGV[2]),
  version = ARGV[3],
  scope = ARGV[4],
  watcher = ARGV[5],
  expiry_grain = tonumber(ARGV[6]),
  subscription_count = tonumber(ARGV[7]),
  rest = 8,
}

local base, lease, sweeps, first_lease = KEYS[1], args.lease, now <= args.sweep_until, args.rest + args.subscription_count
pass_maxmemory()

local gone = {}
for i = first_lease, #ARGV, 2 do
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

local fields = call('HMGET', base, 'kind', 'retain', 'patrolled', 'watchers')
local shard = { kind = fields[1], retain = fields[2], patrolled = fields[3], watchers = fields[4] }
local has_agenda = shard.kind == 'topic' and shard.patrolled
local due, expiry, backfilled, visited = 0, 0, {}, {}

local function visit(sub)
  if budget <= 0 or visited[sub] then return end
  visited[sub] = true
  local box = mailbox(base, sub)
  if not box then return has_agenda and agenda.forget(base, sub) end
  expire(box)
  promote(box)
  if box.grouping then tenants.tend(box) end
  if is_past(box.timer) then call('HDEL', box.key, 'timer') end
  if sweeps then sweep(box) end
  if box.mix then update_selectors(box, args.version, {}, sweeps) end
  if box.deleted then return end
  if box.backfill then backfilled[#backfilled + 1] = sub end
  if has_agenda then visits.note(box, sweeps, now + math.ceil(lease / 6)) end
  due = sooner(due, box.due)
  expiry = sooner(expiry, box.expiry)
end

local function visit_overdue(list)
  for _, sub in ipairs(budget > 0 and visits.overdue(base, list) or {}) do
    if not visited[sub] then
      visit(sub)
      spend(0)
    end
  end
end

local walk = {}
if not has_agenda or args.scope == '' or shard.retain == '0' then
  walk = subscriptions(base, shard.kind)
  has_agenda = has_agenda or #walk > FEW_SUBSCRIPTIONS
elseif sweeps and math.abs(now - tonumber(shard.patrolled)) > lease / 4 then
  walk, has_agenda = visits.patrol(base)
  if not has_agenda then visits.end_agenda(base, walk) end
end
for _, sub in ipairs(walk) do visit(sub) end
if has_agenda and not shard.patrolled and budget > 0 then call('HSET', base, 'patrolled', int(now)) end

if has_agenda then
  for i = args.rest, first_lease - 1 do visit(ARGV[i]) end
  for i = first_lease, #ARGV, 2 do visit(ARGV[i]) end
  visit_overdue('due')
  visit_overdue('expiry')
  if sweeps then visit_overdue('rounds') end
end

for i = first_lease, #ARGV, 2 do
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

local untrimmed = shard.retain and journal.trim(journal.open(base))
finish()
-- A backfill needs the journal's figures to count what it has missed.
if shard.retain == '0' and not untrimmed and #backfilled == 0 and budget > 0 then
  journal.delete(journal.open(base))
  call('HDEL', base, 'retain')
end

if has_agenda then
  due = first_score(base .. ':due')
  expiry = first_score(base .. ':expiry')
end
local latest = call('HMGET', base, 'version', 'timer') -- a visit may have changed them
local version, timer = latest[1] or '', number(latest[2])
local more = budget <= 0 or is_past(due) or is_past(expiry) or untrimmed
local upcoming = sooner(sooner(due, math.ceil(expiry / args.expiry_grain) * args.expiry_grain), is_past(timer) and 0 or timer)
if not more and not is_to_watch(base, shard.watchers, args.watcher, upcoming <= now + lease / 3 and upcoming or 0) then
  due = 0
  expiry = 0
  if not is_past(timer) then timer = 0 end
end
return { more and 'more' or 'ok', now, version, due, expiry, timer, gone, outbox_targets(base), backfilled }
