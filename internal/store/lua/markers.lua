-- Confirms that the outbox records behind some markers are deleted, after which
-- the markers last for a grace period only.
--
-- ARGV: the grace period, the prefix of the relay's markers (empty: list none),
-- then the markers. Returns "ok" and the relay's markers that are unconfirmed.
--- @include base

local key, prefix, open = KEYS[1] .. ':markers', ARGV[2], {}
pass_maxmemory()
local pairs_of, ends = {}, int(now + tonumber(ARGV[1]))
for i = 3, #ARGV do
  pairs_of[#pairs_of + 1] = ends
  pairs_of[#pairs_of + 1] = ARGV[i]
  if #pairs_of == 1000 or i == #ARGV then
    call('ZADD', key, 'XX', unpack(pairs_of))
    pairs_of = {}
  end
end
if prefix ~= '' then
  for _, marker in ipairs(call('ZRANGEBYSCORE', key, int(2 ^ 52), '+inf', 'LIMIT', 0, 5000)) do
    if #open < 500 and string.sub(marker, 1, #prefix) == prefix then open[#open + 1] = marker end
  end
end
return { 'ok', open }
