-- Reports on one of a shard's mailboxes, or on all, and changes nothing.
--
-- Replies:
--   ok      the time, the shard's hash, the number of its timers, the bytes of its journal,
--           how many messages that has ever had, a list of reports, and with
--           args.all the backlogs of its outbox
--
-- A report is the subscription; how many entries are ready, leased, aside and
-- scheduled; how many groups are parked and held; the lag of its backfill; the ID of the
-- oldest ready entry of each lane; the mailbox's hash; and, with args.members, the name and
-- terms of each live member.
--- @include subscriptions
--- @include backlogs

local args = { all = ARGV[1] == '1', subscription = ARGV[2], members = ARGV[3] == '1' }

local base, report = KEYS[1], {}

-- Returns the age or the size of what a backfill has left, in percent of what the journal keeps.
-- The size is an estimate from the number of messages.
local function backfill_lag(box)
  if not box.backfill then return 0 end
  local j, state = journal.open(base), words(box.backfill)
  local n, passed = tonumber(state[1]), tonumber(state[2])
  if passed >= j.messages then return 0 end
  local kept_from = journal.segment(j, j.first).before
  if j.retain == 0 or passed < kept_from then return 100 end
  local segment = journal.segment(j, math.max(n, j.first))
  if segment.entries == 0 then return 0 end
  local bytes = j.bytes * (j.messages - segment.before) / (j.messages - kept_from)
  return math.floor(100 * math.max((now - segment.ended) / j.retain, bytes / j.most))
end

for _, sub in ipairs(args.all and subscriptions(base) or { args.subscription }) do
  local box = mailbox(base, sub)
  if box then
    local leased, heads, members = count_leased(box), {}, {}
    local ready = math.max(0, count_in_lanes(box) - leased)
    for _, lane in ipairs(ready > 0 and words(box.lanes) or {}) do
      local item = unread(lane_key(box, lane), 1)[1]
      if item then heads[#heads + 1] = item[1] end
    end
    for _, member in ipairs(args.members and live_members(box) or {}) do
      members[#members + 1] = member
      members[#members + 1] = call('HGET', box.key .. ':terms', member) or ''
    end
    report[#report + 1] = {
      sub, ready, leased, call('HLEN', box.key .. ':aside'), call('ZCARD', box.key .. ':schedule'),
      box.grouping and call('HLEN', box.key .. ':heads') or 0, box.grouping and call('HLEN', box.key .. ':held') or 0,
      backfill_lag(box), heads, call('HGETALL', box.key), members,
    }
  end
end
local state = words(call('HGET', base .. ':journal:segments', 'state') or '')
return {
  'ok', now, call('HGETALL', base), call('ZCARD', base .. ':timers:due'), number(state[3]), number(state[4]), report,
  args.all and list_backlogs(base) or {},
}
