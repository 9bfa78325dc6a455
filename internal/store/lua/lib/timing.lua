--- @include subscriptions
-- Sets, cancels and fires timers.

local timing = lazy(function(timing)
  -- A timer that is due but not fired yet gives up its name for one that starts with
  -- this byte. No user's does, because those are UTF-8.
  local NAMELESS = '\255'

  -- Saves a timer. If it is the shard's next, the consumers of one mailbox hear of it.
  function timing.save(t)
    if not timers.save(t) then return end
    local shard = call('HMGET', t.base, 'kind', 'patrolled')
    local has_agenda = shard[1] == 'topic' and shard[2] -- on which the last have the freshest leases
    for _, sub in ipairs(has_agenda and call('ZRANGE', t.base .. ':rounds', -3, -1) or subscriptions(t.base, shard[1])) do
      local box = mailbox(t.base, sub)
      if box and call('EXISTS', box.key .. ':members') == 1 then return timers.announce(box, t.score) end
    end
  end

  -- Returns the timer that a message from the given time replaces or cancels, if any.
  -- One that was due by then is left to fire.
  local function replaceable(base, name, sent)
    local t = timers.load(base, name)
    if not t or t.schedule ~= '' or t.paused or t.due >= math.min(now, sent) then return t end
    timers.delete(timers.load_message(t))
    t.name = NAMELESS .. int(micros) .. t.token
    timers.save_message(t)
    timers.save(t)
    return nil
  end

  function timing.cancel(base, name, sent)
    local t = replaceable(base, name, sent)
    if not t then return end
    timers.delete(t)
    count_drop(base, 'cancelled')
  end

  -- Sets the timer t, which has base, name, token, m, due, schedule and declared.
  function timing.set(t, sent, max_delay)
    local old, unchanged = replaceable(t.base, t.name, sent), false
    t.first = sent
    t.last = 0
    t.free = 0
    if old then
      t.had_state = old.had_state
      t.paused = old.paused
    end
    if old and old.schedule ~= '' and t.schedule ~= '' then
      -- Another schedule goes on where the old one stood, so that no tick is lost or repeated.
      unchanged = string.sub(old.schedule, 2) == string.sub(t.schedule, 2)
      if unchanged or old.due < now then t.due = old.due end
      t.last = old.last
      t.free = old.free
    elseif old and old.schedule == '' then
      t.first = timers.load_message(old).first
    end
    if max_delay > 0 then t.due = math.max(sent, math.min(t.due, t.first + max_delay)) end
    if old and not unchanged then count_drop(t.base, 'cancelled') end
    timers.save_message(t)
    timing.save(t)
  end

  -- Returns a timer if it is as its firer read it. A tick also needs the last one to have ended.
  function timing.fireable(base, name, version, ticks)
    local t = timers.load(base, name)
    if t and timers.version_of(timers.load_message(t)) == version and not (ticks and timers.has_unfinished_tick(t)) then return t end
    return nil
  end

  -- Deletes a timer that has fired, or moves a schedule on to its next tick. The group is
  -- that of the tick which has just been stored, if any.
  function timing.move(t, upcoming, last, skipped, group)
    if upcoming == 0 then return timers.delete(t) end
    local box = group ~= '' and mailbox(t.base, '')
    if box then join_ring(box, group, TICK_NODE .. t.name) end
    if skipped > 0 then count_drop(t.base, 'skipped', skipped) end
    t.due = upcoming
    t.last = math.max(t.last, last)
    timers.save(t)
  end
end)
