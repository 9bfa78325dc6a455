-- Stops a member's reads, and gives back the entries that it holds without counting
-- a delivery. The rest of the arguments are entries that it keeps, as lane/ID. A
-- member that keeps none is removed, and so is a non-durable subscription that has
-- lost its last member.
--
-- Replies:
--   ok
--   more    the budget is spent: call again
--- @include members
--- @include selectors

local args = { subscription = ARGV[1], member = ARGV[2], version = ARGV[3], rest = 4 }

local box, member = mailbox(KEYS[1], args.subscription), args.member
pass_maxmemory()
if not box then return { 'ok' } end
call('DEL', bell_key(box, member))
box.declined = true

local kept = {}
for i = args.rest, #ARGV do kept[ARGV[i]] = true end
for _, lane in ipairs(words(box.lanes)) do
  for _, p in ipairs(pending(lane_key(box, lane), '-', '+', #ARGV + 400, member)) do
    if budget > 0 and not kept[lane .. '/' .. p[1]] then take_back(box, lane, p[1], false) end
  end
end

local more = budget <= 0
if not more and #ARGV < args.rest then
  expel(box, member)
  -- Its process may be a watcher, and may end now.
  box.sooner = call('HDEL', box.base, 'watchers') == 1 and sooner(box.due, box.timer) > 0
  end_if_deserted(box, args.version)
  if box.mix then update_selectors(box, args.version, {}, false) end
else
  seats.give_up(box, call('HGET', box.key, 'seats'), member)
end
finish()
return { more and 'more' or 'ok' }
