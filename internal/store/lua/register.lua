-- A client's heartbeat in the namespace: it renews the client's presence and
-- its temporary destinations, and finds those of clients that have died.
--
-- ARGV: storage format, client, presence (empty: leave), lease, until when to
-- sweep, then the client's temporary destinations. Returns "ok", the time, the
-- oldest format that can read the namespace, and the orphaned destinations.
--- @include base

local root, client = KEYS[1], ARGV[2]
local oldest = number(call('HGET', root, 'format'))
if oldest > tonumber(ARGV[1]) then return { 'ok', now, oldest, {} } end
pass_maxmemory()
if oldest == 0 then call('HSET', root, 'format', ARGV[1]) end

local function forget(id)
  call('ZREM', root .. ':clients', id)
  call('HDEL', root .. ':presence', id)
end

local ends = int(now + tonumber(ARGV[4]))
if ARGV[3] == '' then
  forget(client)
else
  call('ZADD', root .. ':clients', ends, client)
  call('HSET', root .. ':presence', client, ARGV[3])
end
for i = 6, #ARGV do call('ZADD', root .. ':temporary', ends, ARGV[i]) end

local function lapsed(key) return call('ZRANGEBYSCORE', key, '-inf', '(' .. int(now), 'LIMIT', 0, 200) end
if now > tonumber(ARGV[5]) then return { 'ok', now, oldest, {} } end
for _, id in ipairs(lapsed(root .. ':clients')) do forget(id) end
return { 'ok', now, oldest, lapsed(root .. ':temporary') }
