-- Deletes a shard with its mailboxes, timers and journal. Its outbox stays until a relay empties it.
--
-- Replies:
--   ok      how many messages were deleted, the targets of the outbox
--   taken   a mailbox has a live member
--- @include subscriptions

local args = { despite_consumers = ARGV[1] == '1' }

local base = KEYS[1]
for _, sub in ipairs(subscriptions(base)) do
  local box = mailbox(base, sub)
  if box and not args.despite_consumers and #live_members(box) > 0 then return { 'taken' } end
end
pass_maxmemory()
for _, box in ipairs(box_list) do delete_mailbox(box, '') end
if call('HEXISTS', base, 'retain') == 1 then journal.delete(journal.open(base)) end
local lost = number(call('HGET', base, 'dropped:ended')) + call('ZCARD', base .. ':timers:due')
call('UNLINK', base, base .. ':dedupe', base .. ':markers', base .. ':timers', base .. ':timers:due', base .. ':timers:state')
call('UNLINK', base .. ':due', base .. ':expiry', base .. ':rounds')
return { 'ok', lost, outbox_targets(base) }
