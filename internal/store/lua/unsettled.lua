-- Lists the entries for which an old inbox row may exist: those in doubt, and
-- those leased for long.
--
-- ARGV: subscription, how long is long. Returns "more" if there are too many to
-- list, or "ok", the time, and the first bytes of each message.
--- @include entry

local box, heads = mailbox(KEYS[1], ARGV[1]), {}
if not box then return { 'ok', now, heads } end
budget = 2000

local function add(lane, id)
  local e = budget > 0 and load_entry(box, lane, id)
  spend(e and #e.m or 0)
  if e then heads[#heads + 1] = string.sub(e.m, 1, 64) end
end

if call('HLEN', box.key .. ':doubt') >= budget then return { 'more' } end
for _, place in ipairs(call('HKEYS', box.key .. ':doubt')) do add(string.match(place, '^(.-)/(.*)$')) end
for _, lane in ipairs(words(box.lanes)) do
  for _, p in ipairs(pending(lane_key(box, lane), 'IDLE', ARGV[2], '-', '+', 2000)) do add(lane, p[1]) end
end
return { budget > 0 and 'ok' or 'more', now, heads }
