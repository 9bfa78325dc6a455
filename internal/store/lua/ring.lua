-- Ends a member's blocking read. ARGV: subscription, member.
--- @include mailbox

local box = mailbox(KEYS[1], ARGV[1])
pass_maxmemory()
if box then ring(box, ARGV[2]) end
return { 'ok' }
