--- @include agenda
--- @include groups
--- @include journal
--- @include outbox
-- How entries move through a mailbox and out of it.

local function count_drop(key, reason, n) call('HINCRBY', key, 'dropped:' .. reason, n or 1) end

local function account_end(box, size)
  box.bytes = box.bytes - size
  box.went = box.went + 1
  if size > LARGE then sizes.count(box, -size) end
  box.stirred = true
end

-- Stores a new message in a mailbox. Returns its ID if it waits aside.
local function deposit(box, e, due)
  box.bytes = box.bytes + #e.m
  box.came = box.came + 1
  if #e.m > LARGE then sizes.count(box, #e.m) elseif #e.m > box.big then box.big = #e.m end
  if due >= now then return schedule(box, e, due) end
  return admit(box, e)
end

-- Removes an entry that is not leased, for good. The result, if any, goes into the journal.
local function remove(box, lane, id, e, result)
  local heads_group = e.group ~= ''
  if result and box.journaled then journal.add_result(box.base, box.sub, result, e.m) end
  unindex(box, e, lane, id)
  if lane ~= 'a' then
    call('XDEL', lane_key(box, lane), id)
  else
    call('HDEL', box.key .. ':aside', id)
    if call('ZREM', box.key .. ':schedule', id) == 0 then leave_group(box, id) end
    heads_group = heads_group and (has_flag(e, 'r') or has_flag(e, 'h'))
    if has_flag(e, 'h') then tenants.unpark(box, e) end
  end
  account_end(box, #e.m)
  spend(#e.m)
  if heads_group then advance_group(box, e.group) end
end

-- Removes an expired or evicted entry, and keeps it if the destination says so.
local function drop(box, lane, id, e, reason)
  box.dead = box.dead or call('HMGET', box.base, 'keepDropped', 'dead')
  if box.dead[1] == '1' and box.dead[2] ~= 'none' then
    forward(box.base, 'dead', e.m, string.upper(reason) .. ' ' .. int(e.deliveries) .. ' ' .. box.sub)
  end
  count_drop(box.key, reason)
  remove(box, lane, id, e, reason)
end

-- Returns an entry for redelivery at once, through the returning lane ("r") of its
-- priority. If it came from that lane, it is older than the entries still waiting
-- there. To keep the order, finish() appends those again behind it.
local function send_back(box, from, e)
  local lane = 'r' .. e.priority
  box.overtaken = box.overtaken or {}
  if from == lane and not box.overtaken[lane] then
    local key, most = lane_key(box, lane), fits(box, 2000)
    box.overtaken[lane] = call('XLEN', key) <= most and unread(key, most) or {}
  end
  append(box, lane, e)
end

local function first_score(key) return number(call('ZRANGE', key, 0, 0, 'WITHSCORES')[2]) end

local function is_past(time) return time > 0 and time < now end

-- The earlier of two times, of which 0 is none.
local function sooner(a, b) return (a == 0 or (b > 0 and b < a)) and b or a end

local function due_members(key)
  return call('ZRANGEBYSCORE', key, '-inf', '(' .. int(now), 'LIMIT', 0, math.max(1, math.ceil(budget)))
end

-- Moves what has fallen due from the schedule into the lanes.
local function promote(box)
  if not is_past(box.due) then return end
  local key = box.key .. ':schedule'
  for _, id in ipairs(due_members(key)) do
    if budget <= 0 then break end
    local e = load_entry(box, 'a', id)
    call('ZREM', key, id)
    spend(e and #e.m or 0)
    if e then
      unindex(box, e, 'a', id)
      call('HDEL', box.key .. ':aside', id)
      local heads_group = has_flag(e, 'r') or has_flag(e, 'h')
      if has_flag(e, 'h') then tenants.unpark(box, e) end
      if heads_group then enqueue(box, e) else admit(box, e) end
    end
  end
  box.due = first_score(key)
end

-- Drops what has expired. A leased entry is left to its holder.
local function expire(box)
  if not is_past(box.expiry) then return end
  local key = box.key .. ':expiry'
  for _, place in ipairs(due_members(key)) do
    if budget <= 0 then break end
    local lane, id = string.match(place, '^(.-)/(.*)$')
    local e = (lane == 'a' or not is_leased(lane_key(box, lane), id)) and load_entry(box, lane, id)
    if e then
      drop(box, lane, id, e, 'expired')
    else
      call('ZREM', key, place)
      spend(0)
    end
  end
  box.expiry = first_score(key)
end

-- Ends every script that may have changed a mailbox.
local function finish()
  for _, box in ipairs(box_list) do
    for lane, items in pairs(box.overtaken or {}) do
      for _, item in ipairs(items) do
        if call('XDEL', lane_key(box, lane), item[1]) == 1 then
          local e = entry_of(item, lane)
          unindex(box, e, lane, item[1])
          append(box, lane, e)
        end
      end
    end
    if box.listed and not box.deleted then agenda.follow(box) end
    if not box.deleted then save(box) end
  end
  if rawget(agenda, 'flush') then agenda.flush() end
  if rawget(journal, 'flush') then journal.flush() end
end
