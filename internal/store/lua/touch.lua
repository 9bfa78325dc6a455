-- Writes and leaves no trace, so that a WAIT after it covers everything that the
-- server has done so far.
redis.call('DEL', KEYS[2])
redis.call('SET', KEYS[2], '')
redis.call('DEL', KEYS[2])
return 'ok'
