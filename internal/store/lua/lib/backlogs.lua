--- @include outbox

-- Returns one list with the target, length and first ID of each target in a shard's outbox.
local function list_backlogs(base)
  local list = {}
  for _, name in ipairs(outbox_targets(base)) do
    local function first_of(part) return call('XRANGE', outbox_key(base, part, name), '-', '+', 'COUNT', 1)[1] end
    local first = first_of(FIRST) or first_of(SECOND)
    list[#list + 1] = name
    list[#list + 1] = backlog(base, name).length
    list[#list + 1] = first and first[1] or ''
  end
  return list
end
