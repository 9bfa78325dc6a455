--- @include base
-- If every client knew when something falls due, all would call at that time. So a time
-- that is near is told to three clients with consumers, the watchers. The others come by
-- in their rounds. The shard's field "watchers" has each one's name and time, as name@time.

-- Reports whether a client is to call at the given time, which is 0 if none is near. A
-- client without a name may end at any moment, so it is not counted on.
local function is_to_watch(base, stored, client, at)
  local WATCHERS, PATIENCE = 3, 500
  local kept, in_time = {}, 0
  for entry, name, time in string.gmatch(stored or '', '((%S+)@(%d+))') do
    if name ~= client and tonumber(time) + PATIENCE > now then
      kept[#kept + 1] = entry
      if tonumber(time) <= at then in_time = in_time + 1 end
    end
  end
  local watches = in_time < WATCHERS
  if watches and at > 0 and client ~= '' then kept[#kept + 1] = client .. '@' .. int(at) end
  local text = table.concat(kept, ' ')
  if text == '' and stored then call('HDEL', base, 'watchers') end
  if text ~= '' and text ~= stored then call('HSET', base, 'watchers', text) end
  return watches
end
