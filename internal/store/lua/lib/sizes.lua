--- @include base
-- A read cannot know the sizes of the entries ahead, so a mailbox's field "big" says what
-- to assume of each. That is the largest size, unless the large entries are so few that
-- one read can take them all: then they are ignored, and slow no others.
--
-- While there are large entries, the field "large" has their bytes and the largest size.

local LARGE = 16 * 1024
local READ_BYTES = 8000000 -- about the most that one read returns; fetchBytes in reader.go

local sizes = lazy(function(sizes)
  local function assumed(large)
    return large.bytes - large.largest <= READ_BYTES and LARGE or large.largest
  end

  -- The first release raises "big" and counts nothing. Then any entry may be large.
  local function load(box)
    if box.large then return box.large end
    local bytes, largest = string.match(box.stored_large or '', '^(%d+) (%d+)$')
    box.large = { bytes = number(bytes), largest = number(largest) }
    if box.big > assumed(box.large) then
      box.large = { bytes = number(box.stored[2]), largest = math.max(box.big, box.large.largest) }
    end
    return box.large
  end

  -- Counts a large entry that has come, or with a negative size one that has ended.
  function sizes.count(box, size)
    local large = load(box)
    large.bytes = large.bytes + size
    large.largest = math.max(large.largest, size)
  end

  function sizes.save(box)
    local large = load(box)
    local some_uncounted = box.bytes - large.bytes > (box.came - box.went) * LARGE
    large.bytes = some_uncounted and box.bytes or math.max(0, math.min(large.bytes, box.bytes))
    large.largest = math.min(large.largest, large.bytes)
    box.big = assumed(large)
    local text = large.bytes > 0 and int(large.bytes) .. ' ' .. int(large.largest)
    if text and text ~= box.stored_large then call('HSET', box.key, 'large', text) end
    if not text and box.stored_large then call('HDEL', box.key, 'large') end
  end
end)
