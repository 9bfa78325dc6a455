-- Reads a page of one lane, or of the entries that wait aside, and changes nothing.
-- The cursor is empty at the start and at the end.
--
-- Replies:
--   ok      the next cursor, a list of ID, message, marks and note of each entry
--   gone
--
-- A note is "leased", a due time, or empty.
--- @include entry

local args = { subscription = ARGV[1], lane = ARGV[2], cursor = ARGV[3], with_leased = ARGV[4] == '1' }

local PAGE = 200

local box, lane, cursor = mailbox(KEYS[1], args.subscription), args.lane, args.cursor
if not box then return { 'gone' } end
local count, found, room = fits(box, PAGE), {}, READ_BYTES

local function add(id, m, x, note)
  for _, value in ipairs({ id, m, x, note }) do found[#found + 1] = value end
  room = room - #m
end

-- Calls step with each cursor until the page is full or the cursor is empty.
local function fill(step)
  for _ = 1, math.ceil(PAGE / count) do
    cursor = step(cursor)
    if cursor == '' or room <= 0 then break end
  end
  return { 'ok', cursor, found }
end

if lane == 'a' then
  return fill(function(from)
    local page = call('HSCAN', box.key .. ':aside', from == '' and '0' or from, 'COUNT', count)
    for i = 1, #page[2], 2 do
      local id, e = page[2][i], entry_aside(page[2][i + 1])
      add(id, e.m, e.x, int(number(call('ZSCORE', box.key .. ':schedule', id))))
    end
    return page[1] == '0' and '' or page[1]
  end)
end

local key = box.key .. ':' .. lane
local function parts(id)
  local ms, seq = string.match(id, '^(%d+)-?(%d*)$')
  return number(ms), number(seq)
end
local edge = handed_out(key)
local edge_ms, edge_seq = parts(edge)
local function is_handed_out(id)
  local ms, seq = parts(id)
  return ms < edge_ms or (ms == edge_ms and seq <= edge_seq)
end

if not args.with_leased and (cursor == '' or is_handed_out(cursor)) then cursor = edge end
return fill(function(after)
  local items = call('XRANGE', key, after == '' and '-' or '(' .. after, '+', 'COUNT', count)
  for _, item in ipairs(items) do
    local m, x = fields_of(item)
    add(item[1], m, x, is_handed_out(item[1]) and 'leased' or '')
  end
  return #items == count and items[count][1] or ''
end)
