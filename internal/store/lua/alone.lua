-- Notes that a suspect entry is about to run alone, so that a crash now counts
-- against it. ARGV: subscription, member, lane, ID. Returns "ok" or "gone".
--- @include mailbox

local box = mailbox(KEYS[1], ARGV[1])
pass_maxmemory()
if not box or #pending(lane_key(box, ARGV[3]), ARGV[4], ARGV[4], 1, ARGV[2]) == 0 then return { 'gone' } end
call('HSET', box.key .. ':doubt', ARGV[3] .. '/' .. ARGV[4], 'alone')
return { 'ok' }
