--- @include mailbox
-- A fast member waits for entries in a blocking read of the lanes, and Redis looks at
-- every such read for each new entry. So of many members only a few may wait that way:
-- those in the field "seats". The other fast ones are spares. They wait for their bell,
-- which rings when a seat is free or the seated fall behind, and never for a send.

local seats = lazy(function(seats)
  local SEATS = 8

  local function save_seats(box, list)
    if #list == 0 then return call('HDEL', box.key, 'seats') end
    call('HSET', box.key, 'seats', table.concat(list, ' '))
  end

  local function place_of(list, member)
    for i, name in ipairs(list) do
      if name == member then return i end
    end
    return nil
  end

  function seats.are_needed(box) return call('ZCARD', box.key .. ':members') > SEATS end

  -- Reports whether a member has a seat. If it asks, it gets one that is free.
  function seats.has(box, stored, member, asks)
    local list = words(stored or '')
    if place_of(list, member) then return true end
    if not asks then return false end
    local place = #list + 1
    if place > SEATS then
      -- The first release expels a member and leaves its seat, so each call checks one.
      place = micros % SEATS + 1
      if number(call('ZSCORE', box.key .. ':members', list[place])) >= now then return false end
    end
    list[place] = member
    save_seats(box, list)
    return true
  end

  function seats.give_up(box, stored, member)
    local list = words(stored or '')
    local place = place_of(list, member)
    if not place then return end
    table.remove(list, place)
    save_seats(box, list)
    bells.ring_spares(box, 1)
  end
end)
