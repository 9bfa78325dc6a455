--- @include mailbox
-- Upkeep walks all mailboxes of a shard only while they are few. A topic with more has
-- an agenda, which is three sorted sets of subscriptions:
--   due, expiry   by the field of that name in their mailbox
--   rounds        by when to sweep them: the first end of a lease, or sooner
-- The shard then has the field "patrolled", and each mailbox on the agenda has "listed".
-- The first release keeps none of this, so upkeep also patrols a few mailboxes at random.

local agenda = lazy(function(agenda)
  local changes = {} -- by key; a script writes each with one or two commands

  -- A time of 0 takes the subscription off the list.
  function agenda.put(base, list, sub, at)
    local key = base .. ':' .. list
    changes[key] = changes[key] or {}
    changes[key][sub] = at
  end

  function agenda.forget(base, sub)
    for _, list in ipairs({ 'due', 'expiry', 'rounds' }) do agenda.put(base, list, sub, 0) end
  end

  -- Notes the times of a mailbox that this script has changed.
  function agenda.follow(box)
    if box.due ~= number(box.stored[6]) then agenda.put(box.base, 'due', box.sub, box.due) end
    if box.expiry ~= number(box.stored[7]) then agenda.put(box.base, 'expiry', box.sub, box.expiry) end
  end

  local function call_in_parts(command, key, values)
    for i = 1, #values, 1000 do call(command, key, unpack(values, i, math.min(i + 999, #values))) end
  end

  function agenda.flush()
    for key, times in pairs(changes) do
      local added, removed = {}, {}
      for sub, at in pairs(times) do
        if at > 0 then table.insert(added, int(at)) end
        table.insert(at > 0 and added or removed, sub)
      end
      call_in_parts('ZADD', key, added)
      call_in_parts('ZREM', key, removed)
    end
    changes = {}
  end
end)
