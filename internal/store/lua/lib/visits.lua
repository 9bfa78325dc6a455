--- @include subscriptions
-- Chooses the mailboxes that a step of upkeep visits, and keeps lib/agenda.lua's lists right.

-- A topic with more subscriptions than this has an agenda.
local FEW_SUBSCRIPTIONS = 4

local visits = lazy(function(visits)
  local PATROL = 12 -- fields of the shard's hash

  -- Returns the subscriptions that are overdue on one of the agenda's lists.
  function visits.overdue(base, list) return due_members(base .. ':' .. list) end

  -- Returns a few subscriptions at random, and whether the topic still needs its agenda.
  function visits.patrol(base)
    local subs = subscriptions_among(call('HRANDFIELD', base, PATROL))
    if #subs <= FEW_SUBSCRIPTIONS then
      local all = subscriptions(base)
      if #all <= FEW_SUBSCRIPTIONS then return all, false end
    end
    call('HSET', base, 'patrolled', int(now))
    return subs, true
  end

  function visits.end_agenda(base, subs)
    for _, sub in ipairs(subs) do call('HDEL', base .. ':m:' .. sub, 'listed') end
    call('HDEL', base, 'patrolled')
    call('UNLINK', base .. ':due', base .. ':expiry', base .. ':rounds')
  end

  -- Returns when a mailbox must be swept next, or 0 if it need not be.
  local function next_round(box, swept, soon)
    if budget <= 0 then return now - 1 end -- some of its entries may still have to be recovered
    local lapse = first_score(box.key .. ':members')
    if box.backfill or box.mix then return sooner(lapse, soon) end
    if lapse > 0 or swept then return lapse end
    return (box.bytes > 0 or not is_durable((subscription(box.base, box.sub)))) and now or 0
  end

  -- Puts a mailbox that was visited on the agenda. Its next round changes only if it was swept.
  function visits.note(box, swept, soon)
    agenda.put(box.base, 'due', box.sub, box.due)
    agenda.put(box.base, 'expiry', box.sub, box.expiry)
    if swept or not box.listed then agenda.put(box.base, 'rounds', box.sub, next_round(box, swept, soon)) end
    if not box.listed then call('HSET', box.key, 'listed', '1') end
  end
end)
