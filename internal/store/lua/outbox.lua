-- A relay's access to a shard's outbox. The rest of the arguments are positions. A
-- record's position is its ID, after a "t" if it is in the outbox's second part.
-- Each step replies "ok" and one list:
--   list      target, length and first ID of each target
--   read      position, message and death of the target's first records
--   delete    empty; it deletes the given records
--   has       those of the given positions that hold a record
--- @include backlogs

local args = { step = ARGV[1], target = ARGV[2], rest = 3 }

local base, step, target, found = KEYS[1], args.step, args.target, {}
local function add(...)
  for _, value in ipairs({ ... }) do found[#found + 1] = value end
end

if step == 'list' then return { 'ok', list_backlogs(base) } end

-- Records may be large, so it reads one at first, and then twice as many each time.
local function read(key, prefix)
  local from, count = '-', 1
  while budget > 0 do
    local items = call('XRANGE', key, from, '+', 'COUNT', count)
    for _, item in ipairs(items) do
      add(prefix .. item[1], item[2][2], item[2][4] or '')
      spend(#item[2][2])
      from = '(' .. item[1]
    end
    if #items < count then break end
    count = math.min(count * 2, 32)
  end
end

local function serve(part, prefix)
  local key, ids = outbox_key(base, part, target), {}
  for i = args.rest, #ARGV do ids[#ids + 1] = string.match(ARGV[i], '^' .. prefix .. '(%d.*)$') end
  if step == 'read' then
    if #found > 0 then return end
    read(key, prefix)
  elseif #ids == 0 then
    return
  elseif step == 'delete' then
    call('XDEL', key, unpack(ids))
  else
    for _, id in ipairs(ids) do
      if call('XRANGE', key, id, id)[1] then add(prefix .. id) end
    end
  end
  if call('XLEN', key) == 0 then
    call('DEL', key)
    call('HDEL', base .. part, target)
  end
end

pass_maxmemory()
serve(FIRST, '')
if step ~= 'read' or call('HEXISTS', base .. SECOND, target) == 1 then serve(SECOND, 't') end
return { 'ok', found }
