-- A client's heartbeat. It renews the client's presence, or ends it if args.presence
-- is empty. It renews the client's temporary destinations, which are the rest of the
-- arguments, and finds those of clients that have died. It notes the time for each line of
-- args.listeners, and keeps the most recent of those notes.
--
-- Replies:
--   ok      the time, the oldest format that can read the namespace, whether an
--           activation has declared a schedule there, its default for the setting
--           "retain", the orphaned destinations
--- @include base

local args = {
  format = tonumber(ARGV[1]),
  client = ARGV[2],
  presence = ARGV[3],
  lease = tonumber(ARGV[4]),
  sweep_until = tonumber(ARGV[5]),
  listeners = ARGV[6],
  rest = 7,
}

local root, client = KEYS[1], args.client
local state = call('HMGET', root, 'format', 'declared', 'retain')
local oldest, declared, retain = number(state[1]), number(state[2]), number(state[3])
if oldest > args.format then return { 'ok', now, oldest, declared, retain, {} } end
pass_maxmemory()
if oldest == 0 then call('HSET', root, 'format', '1') end

local function forget(id)
  call('ZREM', root .. ':clients', id)
  call('HDEL', root .. ':presence', id)
end

local ends = int(now + args.lease)
if args.presence == '' then
  forget(client)
else
  call('ZADD', root .. ':clients', ends, client)
  call('HSET', root .. ':presence', client, args.presence)
end
for i = args.rest, #ARGV do call('ZADD', root .. ':temporary', ends, ARGV[i]) end

local MOST_LISTENED = 5000
local listened, notes, added = root .. ':listened', {}, 0
local function write_notes()
  if #notes > 0 then added = added + call('ZADD', listened, unpack(notes)) end
  notes = {}
end
for line in string.gmatch(args.listeners, '[^\n]+') do
  notes[#notes + 1] = int(now)
  notes[#notes + 1] = line
  if #notes == 500 then write_notes() end
end
write_notes()
local excess = added > 0 and call('ZCARD', listened) - MOST_LISTENED or 0
if excess > 0 then
  for _, line in ipairs(call('ZRANGE', listened, 0, excess - 1)) do call('ZREM', listened, line) end
end

local function lapsed(key) return call('ZRANGEBYSCORE', key, '-inf', '(' .. int(now), 'LIMIT', 0, 200) end
if now > args.sweep_until then return { 'ok', now, oldest, declared, retain, {} } end
for _, id in ipairs(lapsed(root .. ':clients')) do forget(id) end
return { 'ok', now, oldest, declared, retain, lapsed(root .. ':temporary') }
