-- A relay's access to a shard's outbox. ARGV[1] names the step:
--   list                   returns target, length and first ID of each target
--   read target            returns ID, m and death of the first records
--   delete target IDs...
--   has target IDs...      returns the IDs that are still there
--- @include outbox

local base, step, target, found = KEYS[1], ARGV[1], ARGV[2], {}
local function add(...)
  for _, value in ipairs({ ... }) do found[#found + 1] = value end
end

if step == 'list' then
  for _, name in ipairs(call('HKEYS', base .. ':out')) do
    local first = call('XRANGE', outbox_key(base, name), '-', '+', 'COUNT', 1)[1]
    add(name, int(backlog(base, name).length), first and first[1] or '')
  end
  return { 'ok', found }
end

local key = outbox_key(base, target)
pass_maxmemory()
if step == 'read' then
  -- Steps grow, because the size of the records is not known in advance.
  local from, count = '-', 1
  while budget > 0 do
    local items = call('XRANGE', key, from, '+', 'COUNT', count)
    for _, item in ipairs(items) do
      add(item[1], item[2][2], item[2][4] or '')
      spend(#item[2][2])
      from = '(' .. item[1]
    end
    if #items < count then break end
    count = math.min(count * 2, 32)
  end
elseif step == 'delete' then
  call('XDEL', key, unpack(ARGV, 3))
else
  for i = 3, #ARGV do
    if call('XRANGE', key, ARGV[i], ARGV[i])[1] then add(ARGV[i]) end
  end
end
if call('XLEN', key) == 0 then
  call('DEL', key)
  call('HDEL', base .. ':out', target)
end
return { 'ok', found }
