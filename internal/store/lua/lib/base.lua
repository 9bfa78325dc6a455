-- What every script starts with.
--
-- A script names its arguments in the table args, which mirrors a struct in
-- layout.go. A list of any length starts at ARGV[args.rest]. A reply is a status
-- and then values. KEYS[1] is the key of a shard's hash, also called its base.
--
-- KEYS[2] never exists. While a cluster slot migrates, Redis answers TRYAGAIN
-- to a script that declares a missing key, so no script runs on half a
-- destination, and scripts may derive the keys that share KEYS[1]'s hash tag.
--
-- These scripts also run on miniredis: no shebang, cjson, struct or bit, no
-- swaps by multiple assignment, and at most 1,000 values in one unpack.

local call = redis.call
local GROUP = 'g'

local clock = call('TIME')
local micros = tonumber(clock[1]) * 1000000 + tonumber(clock[2])
local now = math.floor(micros / 1000)

-- tostring would keep only 14 digits.
local function int(n) return string.format('%d', n) end

local function number(text) return text and tonumber(text) or 0 end

local function failed(reply)
  return reply == nil or (type(reply) == 'table' and reply.err ~= nil)
end

-- Redis checks only a script's first write against maxmemory. This one changes
-- nothing, and lets the writes after it through.
local function pass_maxmemory() call('DEL', KEYS[2]) end

-- A script blocks Redis, so loops over entries stop when this budget is spent.
local budget = 400
local function spend(bytes) budget = budget - 1 - bytes / 10000 end

local function words(text)
  local list = {}
  for word in string.gmatch(text, '%S+') do list[#list + 1] = word end
  return list
end

local LAZY = {
  __index = function(module, name)
    module[1](setmetatable(module, nil))
    return module[name]
  end,
}

-- Returns a table that define fills at its first use. The code of a feature that few
-- calls need stands in one: defining it takes time, and Lua allows only 200 locals.
local function lazy(define) return setmetatable({ define }, LAZY) end
