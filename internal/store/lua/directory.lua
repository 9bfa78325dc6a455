-- The namespace's directory of destinations and clients. Each step replies "ok" and:
--   add, remove   nothing; they list or unlist the destination args.name
--   count         nothing; it adds args.count to the drop counter args.name
--   retain        nothing; it makes args.count the default for the setting "retain"
--   names         a page of destinations from args.cursor on, the next cursor
--   clients       the presence of each live client
--   listened      each listener that a heartbeat has named, and when it last did
--   totals        the namespace's hash
--- @include base

local args = { step = ARGV[1], name = ARGV[2], count = ARGV[3], cursor = ARGV[4] }

local root, step = KEYS[1], args.step
if step == 'names' then
  local page = call('SSCAN', root .. ':destinations', args.cursor, 'COUNT', 500)
  return { 'ok', page[2], page[1] }
elseif step == 'totals' then
  return { 'ok', call('HGETALL', root) }
elseif step == 'listened' then
  return { 'ok', call('ZRANGE', root .. ':listened', 0, -1, 'WITHSCORES') }
elseif step == 'clients' then
  local list = {}
  for _, id in ipairs(call('ZRANGEBYSCORE', root .. ':clients', int(now), '+inf', 'LIMIT', 0, 5000)) do
    list[#list + 1] = call('HGET', root .. ':presence', id) or ''
  end
  return { 'ok', list }
end

pass_maxmemory()
if step == 'add' then
  call('SADD', root .. ':destinations', args.name)
elseif step == 'remove' then
  call('SREM', root .. ':destinations', args.name)
  call('ZREM', root .. ':temporary', args.name)
elseif step == 'retain' then
  call('HSET', root, 'retain', args.count)
else
  call('HINCRBY', root, 'dropped:' .. args.name, args.count)
end
return { 'ok' }
