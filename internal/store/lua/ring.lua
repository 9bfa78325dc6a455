-- Rings a member's bell, which ends its blocking read.
--
-- Replies:
--   ok
--- @include mailbox

local args = { subscription = ARGV[1], member = ARGV[2] }

local box = mailbox(KEYS[1], args.subscription)
pass_maxmemory()
if box then bells.ring(box, args.member) end
return { 'ok' }
