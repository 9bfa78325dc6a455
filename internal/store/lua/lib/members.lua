--- @include flow
--- @include rate
--- @include seats
--- @include subscriptions
-- A member is one connection of a consumer. The sorted set "members" holds the
-- end of its lease, which covers every entry pending under its name. The hash
-- "terms" holds what it asked for: exclusive, concurrency, rate, per, then "g=rate/per"
-- if it has a rate for each group, and a label.

local function terms_of(text)
  local exclusive, limit, rate, per = string.match(text or '', '^(%d) (%d+) (%d+) (%d+) ')
  local group_rate, group_per = string.match(text or '', '^%d %d+ %d+ %d+ g=(%d+)/(%d+) ')
  return {
    exclusive = exclusive == '1', limit = number(limit), rate = number(rate), per = number(per),
    each = { rate = number(group_rate), per = number(group_per) },
  }
end

local function set_group_rate(box, each)
  local grouping = tenants.grouping(box)
  if each.rate == grouping.rate and each.per == grouping.per then return end
  grouping.rate = each.rate
  grouping.per = each.per
  tenants.save_grouping(box)
  call('HSET', box.key, 'retime', '0')
end

-- Works out the limits in force: the operator's, or else the strictest member's.
local function set_gate(box)
  local limit, rate, per, each = 0, 0, 0, nil
  for _, text in ipairs(call('HVALS', box.key .. ':terms')) do
    local t = terms_of(text)
    if not each or (t.each.rate > 0 and tenants.interval(t.each) > tenants.interval(each)) then each = t.each end
    if t.limit > 0 and (limit == 0 or t.limit < limit) then limit = t.limit end
    if t.rate > 0 and (rate == 0 or t.rate / t.per < rate / per) then
      rate = t.rate
      per = t.per
    end
  end
  -- Without members the rate for each group stays, so that a restart does not exceed it.
  if each and (box.grouping or each.rate > 0) then set_group_rate(box, each) end
  local s = call('HMGET', box.key, 'paused', 'opLimit', 'opRate', 'opPer', 'gate', 'limit', 'rate', 'per')
  if s[2] then limit = number(s[2]) end
  if s[3] then
    rate = number(s[3])
    per = number(s[4])
  end
  local gate = s[1] and 'paused' or (limit > 0 or rate > 0 or (box.grouping and tenants.screens(box))) and 'limited' or ''
  local other_rate = rate ~= number(s[7]) or per ~= number(s[8])
  if other_rate then change_rate(box, number(s[7]), number(s[8]), rate, per) end
  if other_rate or gate ~= (s[5] or '') or limit ~= number(s[6]) then
    call('HSET', box.key, 'gate', gate, 'limit', int(limit), 'rate', int(rate), 'per', int(per))
    box.alarm = true
  end
end

-- Removes a member. Every XREADGROUP includes the member's bell, so once that is
-- deleted the member's reads fail.
local function expel(box, member)
  call('DEL', bell_key(box, member))
  call('ZREM', box.key .. ':members', member)
  call('HDEL', box.key .. ':terms', member)
  call('HDEL', box.key, 'sleepers')
  bells.stop_waiting(box, member)
  seats.give_up(box, call('HGET', box.key, 'seats'), member)
  box.declined = true
  for _, lane in ipairs(words(box.lanes)) do
    local key = lane_key(box, lane)
    if #pending(key, '-', '+', 1, member) == 0 then call('XGROUP', 'DELCONSUMER', key, GROUP, member) end
  end
  set_gate(box)
  spend(0)
end

-- A non-durable subscription ends with its last member.
local function end_if_deserted(box, version)
  local mode = subscription(box.base, box.sub)
  if not mode or is_durable(mode) or call('ZCARD', box.key .. ':members') > 0 then return end
  if mode == 'transient' then bequeath_turn(box) end
  delete_mailbox(box, version)
end

-- Takes one entry from its holder and returns it to the mailbox. A crash uses an
-- attempt only if the entry ran alone: otherwise another may have caused it.
local function take_back(box, lane, id, crashed)
  local key, e = lane_key(box, lane), load_entry(box, lane, id)
  call('XACK', key, GROUP, id)
  spend(e and #e.m or 0)
  if not e then
    call('HDEL', box.key .. ':doubt', lane .. '/' .. id)
    box.stirred = true
    return count_drop(box.key, 'lost')
  end
  local alone = call('HGET', box.key .. ':doubt', lane .. '/' .. id) == 'alone'
  unindex(box, e, lane, id)
  call('XDEL', key, id)
  if crashed then
    e.deliveries = e.deliveries + 1
    e.losses = e.losses + 1
    if alone then
      e.attempts = e.attempts + 1
      set_flag(e, 'c')
      if box.journaled then journal.add_result(box.base, box.sub, 'failed', e.m, e.attempts, 'its process ended or froze') end
    end
  end
  set_flag(e, 'r')
  set_flag(e, 'd')
  write_marks(e)
  send_back(box, lane, e)
end

-- Recovers what is pending under names that are no longer members.
local function recover(box)
  for _, lane in ipairs(words(box.lanes)) do
    local key = lane_key(box, lane)
    for _, holder in ipairs(pending(key)[4] or {}) do
      if not call('ZSCORE', box.key .. ':members', holder[1]) then
        for _, p in ipairs(pending(key, '-', '+', math.max(1, math.ceil(budget)), holder[1])) do
          if budget <= 0 then return end
          take_back(box, lane, p[1], true)
        end
        if budget <= 0 then return end
        call('XGROUP', 'DELCONSUMER', key, GROUP, holder[1])
      end
    end
  end
end

local function expel_lapsed(box)
  for _, member in ipairs(due_members(box.key .. ':members')) do expel(box, member) end
  recover(box)
end
