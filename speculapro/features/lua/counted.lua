-- Keeps the greater of the stored and the given value of each field of a hash.
-- ARGV: the hash's name, then fields and values; the values are digits, all of one length
local key = prefix .. ARGV[1]
for at = 2, #ARGV, 2 do
  if (call('HGET', key, ARGV[at]) or '') < ARGV[at + 1] then
    call('HSET', key, ARGV[at], ARGV[at + 1])
  end
end
return call('EXPIRE', key, KEY_TTL_S)
