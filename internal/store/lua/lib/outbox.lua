--- @include base
-- An outbox is a stream per target, and a hash that lists the targets.

local outboxed = {} -- base and target of each outbox that this script wrote to
local backlogs = {}

local function outbox_key(base, target) return base .. ':out:' .. target end

local function backlog(base, target)
  local key = outbox_key(base, target)
  backlogs[key] = backlogs[key] or { length = call('XLEN', key) }
  return backlogs[key]
end

-- A record's ID holds the time, so that it is not issued again after the stream
-- was deleted or a failover lost its tail. A death names the reason, deliveries
-- and subscription of a message that the relay is to turn into a dead copy.
local function forward(base, target, m, death)
  local id = int(call('HINCRBY', base .. ':out', target, 1)) .. '-' .. int(micros)
  call('XADD', outbox_key(base, target), id, 'm', m, 'death', death or '')
  local b = backlog(base, target)
  b.length = b.length + 1
  if not b.reported then
    b.reported = true
    outboxed[#outboxed + 1] = base
    outboxed[#outboxed + 1] = target
  end
end
