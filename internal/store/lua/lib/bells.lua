-- Decides whose bell rings. mailbox.lua includes this.
--
-- Members that found nothing to take are named in the field "waiting". Those that take
-- any message stand in a line, and are rung two at a time: one may have died. A member
-- that leaves work behind has the next two rung. The others, which have a selector or
-- are of the first release, are all rung.
--
-- Only the front of the line is in "waiting", each name after a tab, where the first
-- release finds and rings it. The rest is in the sorted set "line", if the field "line" is set.
-- The spares of lib/seats.lua are likewise in the sorted set "spares".

local bells = lazy(function(bells)
  local FRONT, AT_ONCE = 4, 2

  -- Wakes a member that is blocked on its bell. The next take clears the bell.
  function bells.ring(box, member)
    local key = bell_key(box, member)
    if call('XLEN', key) == 0 then call('XADD', key, 'NOMKSTREAM', '*', 'm', '') end
  end

  -- Rings a member that waits, and reports whether it still has a bell.
  local function call_on(box, member) return call('XADD', bell_key(box, member), 'NOMKSTREAM', '*', 'm', '') end

  -- Returns the front of the line and the others, both without the given member.
  local function waiters(box, without)
    local front, others = {}, {}
    for tab, member in string.gmatch(box.waiting, '(\t?)(%S+)') do
      if member ~= without then table.insert(tab == '' and others or front, member) end
    end
    return front, others
  end

  local function move_up(box, front, length)
    local room = length - #front
    if not box.line or room <= 0 then return end
    local behind = call('ZRANGE', box.key .. ':line', 0, room)
    local moved = math.min(room, #behind)
    for i = 1, moved do front[#front + 1] = behind[i] end
    if moved > 0 then call('ZREM', box.key .. ':line', unpack(behind, 1, moved)) end
    if #behind > room then return end
    box.line = false
    call('HDEL', box.key, 'line')
  end

  local function save_waiters(box, front, others)
    move_up(box, front, FRONT)
    local text = ''
    for _, member in ipairs(others) do text = text .. ' ' .. member end
    for _, member in ipairs(front) do text = text .. ' \t' .. member end
    if text == box.waiting then return end
    box.waiting = text
    if text == '' then call('HDEL', box.key, 'waiting') else call('HSET', box.key, 'waiting', text) end
  end

  local function is_named(text, member) return string.find(text .. ' ', member .. ' ', 1, true) end

  local function has_unread(box)
    for _, lane in ipairs(box.bytes > 0 and words(box.lanes) or {}) do
      local key = lane_key(box, lane)
      local length = call('XLEN', key)
      if length > 0 and length ~= pending(key)[1] then return true end
    end
    return false
  end

  -- Has a member rung when there may be work. Reports whether it stands in line with others.
  function bells.wait(box, member, takes_any)
    if takes_any and box.line and not is_named(box.waiting, member) then
      call('ZADD', box.key .. ':line', 'NX', int(micros), member)
      save_waiters(box, waiters(box))
      return true
    end
    if not takes_any and is_named(box.waiting, ' ' .. member) then return false end
    local front, others = waiters(box, member)
    if not takes_any then
      others[#others + 1] = member
    elseif #front < FRONT then
      front[#front + 1] = member
    else
      box.line = true
      call('ZADD', box.key .. ':line', int(micros), member)
      call('HSET', box.key, 'line', '1')
    end
    save_waiters(box, front, others)
    return takes_any and #front > 1
  end

  function bells.wait_as_spare(box, member)
    call('ZADD', box.key .. ':spares', int(micros), member)
    if not box.spares then call('HSET', box.key, 'spares', '1') end
  end

  function bells.ring_spares(box, count)
    while box.spares and count > 0 do
      local member = call('ZRANGE', box.key .. ':spares', 0, 0)[1]
      if member then
        call('ZREM', box.key .. ':spares', member)
        if call_on(box, member) then count = count - 1 end
      else
        box.spares = false
        call('HDEL', box.key, 'spares')
      end
    end
  end

  function bells.stop_waiting(box, member)
    if box.spares then call('ZREM', box.key .. ':spares', member) end
    if box.line then call('ZREM', box.key .. ':line', member) end
    if box.line or is_named(box.waiting, member) then save_waiters(box, waiters(box, member)) end
  end

  -- Rings a member if it waits although there is work. Those that were rung for it may have died.
  function bells.remind(box, member)
    if box.bytes <= 0 or not (box.line or box.spares or is_named(box.waiting, '\t' .. member)) then return end
    if box.unread == nil then box.unread = has_unread(box) end
    if box.unread then bells.ring(box, member) end
  end

  -- Two members sleep until a rate's next turn, and the field "sleepers" has that turn and their
  -- names. Returns a member's place among them, or nil if it is to wait in line instead.
  function bells.sleep(box, sleepers, turn, member)
    local list = words(sleepers or '')
    if list[1] ~= turn then list = { turn } end
    for i = 2, #list do
      if list[i] == member then return i - 1 end
    end
    if #list > AT_ONCE then return nil end
    call('HSET', box.key, 'sleepers', table.concat(list, ' ') .. ' ' .. member)
    return #list
  end

  -- Rings the first in line, and returns how many more it would have rung.
  local function ring_front(box, front)
    local missing = AT_ONCE
    while missing > 0 do
      move_up(box, front, missing)
      if #front == 0 then break end
      if call_on(box, table.remove(front, 1)) then missing = missing - 1 end
    end
    return missing
  end

  local function ring_members(box, from)
    for _, member in ipairs(call('ZRANGE', box.key .. ':members', from, -1)) do bells.ring(box, member) end
  end

  -- Rings for what a script has noted:
  --   box.alarm     every member must look at the mailbox again
  --   box.stirred   an entry has come or ended
  --   box.declined  a member may have been rung for work that it has not taken
  --   box.sooner    something is due sooner, and a few members must hear of it
  function bells.ring_for(box, has_arrivals, has_ended)
    if box.alarm then
      ring_members(box, 0)
      if box.line then
        box.line = false
        call('DEL', box.key .. ':line')
        call('HDEL', box.key, 'line')
      end
      return save_waiters(box, {}, {})
    end
    local front, others = waiters(box)
    local for_spares = box.spares and (has_ended or box.declined)
    local wanted = for_spares or (box.stirred and #others > 0) or ((box.stirred or box.declined) and (#front > 0 or box.line))
    local has_work = wanted and ((box.stirred and has_arrivals) or has_unread(box))
    if not has_work and not box.sooner then return end
    if has_work and box.stirred then
      for _, member in ipairs(others) do call_on(box, member) end
      others = {}
    end
    local missing = ring_front(box, front)
    if has_work and for_spares then bells.ring_spares(box, missing) end
    if box.sooner and missing > 0 then ring_members(box, -FRONT) end -- those that were renewed last
    save_waiters(box, front, others)
  end
end)
