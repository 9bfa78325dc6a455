-- Deletes a shard with its mailboxes. Its outbox stays until a relay empties it.
--
-- ARGV: whether to go ahead despite live members. Returns "taken", or "ok", the
-- number of messages that went with it, and the targets of its outbox.
--- @include subscriptions

local base = KEYS[1]
for _, sub in ipairs(subscriptions(base)) do
  local box = mailbox(base, sub)
  if box and ARGV[1] ~= '1' and #live_members(box) > 0 then return { 'taken' } end
end
pass_maxmemory()
for _, box in ipairs(box_list) do delete_mailbox(box, '') end
local lost = number(call('HGET', base, 'dropped:ended'))
call('UNLINK', base, base .. ':dedupe', base .. ':markers')
return { 'ok', lost, call('HKEYS', base .. ':out') }
