--- @include mailbox
-- A shard keeps its timers in three keys, by name:
--   timers        token, when it was first set, "|" and the message
--   timers:due    when to look at it next
--   timers:state  due, last tick, free, paused, declared and schedule; only for
--                 schedules and paused timers, since any other is due at its score
-- "Free" is the time before which a schedule's ticks are late. A schedule starts with
-- the digit of its CatchUp. The field "timer" of the shard's hash is a time before
-- which no timer is due. The same field of a mailbox passes that on to its consumers.

-- A tick is followed in the ring of its group by a node that has no entry, and that
-- goes when the tick has ended. Its name is this and then the timer's.
local TICK_NODE = '!'

local timers = lazy(function(timers)
  timers.NEVER = 2 ^ 52 -- the score of a paused timer

  function timers.load(base, name)
    local score = call('ZSCORE', base .. ':timers:due', name)
    if not score then return nil end
    local state = call('HGET', base .. ':timers:state', name)
    local due, last, free, paused, declared, schedule = string.match(state or '', '^(%d+) (%d+) (%d+) (%d) (%d) (.*)$')
    return {
      base = base, name = name, score = tonumber(score), due = tonumber(due or score), last = number(last), free = number(free),
      paused = paused == '1', declared = declared == '1', schedule = schedule or '', had_state = state,
    }
  end

  -- Adds the fields token, first and m.
  function timers.load_message(t)
    local stored = call('HGET', t.base .. ':timers', t.name) or ''
    local bar = string.find(stored, '|', 1, true) or 0
    local token, first = string.match(string.sub(stored, 1, bar), '^(%S+) (%d+)|$')
    t.token = token or ''
    t.first = number(first)
    t.m = string.sub(stored, bar + 1)
    spend(#stored)
    return t
  end

  function timers.save_message(t) call('HSET', t.base .. ':timers', t.name, t.token .. ' ' .. int(t.first) .. '|' .. t.m) end

  -- What a commit compares before it fires a timer.
  function timers.version_of(t) return t.token .. ' ' .. int(t.due) .. (t.paused and ' paused' or '') end

  -- Returns true if no timer of the shard was known to be due that early.
  local function expect_timer(base, at)
    local first = number(call('HGET', base, 'timer'))
    if first > 0 and first <= at then return false end
    call('HSET', base, 'timer', int(at))
    return true
  end

  -- Writes a timer's state, and has it looked at when it is due, or else at look.
  -- Returns the result of expect_timer.
  function timers.save(t, look)
    if t.schedule ~= '' or t.paused then
      local state = { int(t.due), int(t.last), int(t.free), t.paused and '1' or '0', t.declared and '1' or '0', t.schedule }
      call('HSET', t.base .. ':timers:state', t.name, table.concat(state, ' '))
    elseif t.had_state then
      call('HDEL', t.base .. ':timers:state', t.name)
    end
    t.score = t.paused and timers.NEVER or look or t.due
    call('ZADD', t.base .. ':timers:due', int(t.score), t.name)
    return not t.paused and expect_timer(t.base, t.score)
  end

  function timers.delete(t)
    call('HDEL', t.base .. ':timers', t.name)
    call('ZREM', t.base .. ':timers:due', t.name)
    if t.had_state then call('HDEL', t.base .. ':timers:state', t.name) end
  end

  -- Tells a mailbox's consumers when a timer is due. Their processes fire it then, even
  -- if the one that set it has ended.
  function timers.announce(box, at)
    if box.timer > 0 and box.timer <= at then return end
    box.timer = at
    box.sooner = true
    call('HSET', box.key, 'timer', int(at))
  end

  function timers.has_unfinished_tick(t)
    return t.schedule ~= '' and call('HEXISTS', t.base .. ':m::groups', 'p' .. TICK_NODE .. t.name) == 1
  end

  -- A schedule's tick has ended. If the next one has waited for that, it may be stored now.
  function timers.end_tick(box, name)
    local t = timers.load(box.base, name)
    if not t or t.schedule == '' or t.paused or t.due >= now then return end
    t.free = now
    timers.save(t)
    timers.announce(box, t.due)
  end

  -- Adds a timer to a reply. readTimers in timer.go is the other side.
  function timers.describe(list, t)
    local values = {
      t.name, t.m and timers.version_of(t) or '', t.score, t.due, t.last, t.free, t.paused and 1 or 0, t.declared and 1 or 0,
      t.unfinished and 1 or 0, t.schedule, t.m or '',
    }
    for _, value in ipairs(values) do list[#list + 1] = value end
  end
end)
