-- Deletes a subscription with its backlog, unless it has a live member.
-- ARGV: subscription, new version. Returns "ok", "gone" or "taken".
--- @include subscriptions

local box = subscription(KEYS[1], ARGV[1]) and mailbox(KEYS[1], ARGV[1])
if not box then return { 'gone' } end
if #live_members(box) > 0 then return { 'taken' } end
pass_maxmemory()
delete_mailbox(box, ARGV[2])
return { 'ok' }
