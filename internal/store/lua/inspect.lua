-- Reports on a shard's mailboxes and changes nothing.
--
-- ARGV: whether to report all, else the one subscription. Returns "ok", the
-- time, the shard's hash, and for each mailbox: subscription, ready, leased,
-- aside, scheduled, the ID of the oldest ready entry of each lane, its state
-- hash and its live members' terms.
--- @include subscriptions

local base, report = KEYS[1], {}
for _, sub in ipairs(ARGV[1] == '1' and subscriptions(base) or { ARGV[2] }) do
  local box = mailbox(base, sub)
  if box then
    local leased, heads, members = count_leased(box), {}, {}
    local ready = math.max(0, count_in_lanes(box) - leased)
    for _, lane in ipairs(ready > 0 and words(box.lanes) or {}) do
      local item = unread(lane_key(box, lane), 1)[1]
      if item then heads[#heads + 1] = item[1] end
    end
    for _, member in ipairs(live_members(box)) do
      members[#members + 1] = member
      members[#members + 1] = call('HGET', box.key .. ':terms', member) or ''
    end
    report[#report + 1] = {
      sub, ready, leased, call('HLEN', box.key .. ':aside'), call('ZCARD', box.key .. ':schedule'),
      heads, call('HGETALL', box.key), members,
    }
  end
end
return { 'ok', now, call('HGETALL', base), report }
