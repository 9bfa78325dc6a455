-- The namespace's directory of destinations and clients. ARGV[1] names the step:
--   add name
--   remove name
--   count reason n     counts messages dropped for want of a destination
--   names cursor       returns the next cursor and a page of destinations
--   clients            returns the presence of each live client
--   totals             returns the namespace's hash
--- @include base

local root, step = KEYS[1], ARGV[1]
if step == 'names' then
  local page = call('SSCAN', root .. ':destinations', ARGV[2], 'COUNT', 500)
  return { 'ok', page[2], page[1] }
elseif step == 'totals' then
  return { 'ok', call('HGETALL', root) }
elseif step == 'clients' then
  local list = {}
  for _, id in ipairs(call('ZRANGEBYSCORE', root .. ':clients', int(now), '+inf', 'LIMIT', 0, 5000)) do
    list[#list + 1] = call('HGET', root .. ':presence', id) or ''
  end
  return { 'ok', list }
end

pass_maxmemory()
if step == 'add' then
  call('SADD', root .. ':destinations', ARGV[2])
elseif step == 'remove' then
  call('SREM', root .. ':destinations', ARGV[2])
  call('ZREM', root .. ':temporary', ARGV[2])
else
  call('HINCRBY', root, 'dropped:' .. ARGV[2], ARGV[3])
end
return { 'ok' }
