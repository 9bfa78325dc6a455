-- Removes some of a mailbox's entries that are not leased, and ends its backfill.
--
-- Replies:
--   more    how many it removed
--   ok      0: none is left
--   gone
--- @include flow

local args = { subscription = ARGV[1] }

local box = mailbox(KEYS[1], args.subscription)
if not box then return { 'gone' } end
pass_maxmemory()
if box.backfill then call('HDEL', box.key, 'backfill') end

local count = 0
local function purge(lane, id, e)
  if e and budget > 0 then
    remove(box, lane, id, e, 'purged')
    count = count + 1
  end
end

for _, id in ipairs(call('HRANDFIELD', box.key .. ':aside', 400) or {}) do
  purge('a', id, budget > 0 and load_entry(box, 'a', id))
end
for _, lane in ipairs(words(box.lanes)) do
  local items
  repeat
    items = budget > 0 and unread(lane_key(box, lane), fits(box, math.ceil(budget))) or {}
    for _, item in ipairs(items) do purge(lane, item[1], entry_of(item, lane)) end
  until #items == 0
end
if count > 0 then count_drop(box.key, 'purged', count) end
finish()
return { count > 0 and 'more' or 'ok', count }
