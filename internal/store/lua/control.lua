-- Sets what an operator can change in a mailbox.
-- ARGV: subscription, then field and value; an empty value removes the field.
-- Returns "ok" or "gone".
--- @include members

local box = mailbox(KEYS[1], ARGV[1])
if not box then return { 'gone' } end
pass_maxmemory()
for i = 2, #ARGV, 2 do
  if ARGV[i + 1] == '' then call('HDEL', box.key, ARGV[i]) else call('HSET', box.key, ARGV[i], ARGV[i + 1]) end
end
set_gate(box)
finish()
return { 'ok' }
