-- Raises each partition's offset in a hash, unless one of them would jump over records that Redis has lost.
-- ARGV: the hash's name, then for each partition its number, the offset that it must have reached, the new one
-- Reply: 1, or 0 if nothing was changed
local key = prefix .. ARGV[1]
local fields = {}
for at = 2, #ARGV, 3 do
  local stored = tonumber(call('HGET', key, ARGV[at]))
  if stored and stored < tonumber(ARGV[at + 1]) then
    return 0
  end
  if not stored or stored < tonumber(ARGV[at + 2]) then
    fields[#fields + 1] = ARGV[at]
    fields[#fields + 1] = ARGV[at + 2]
  end
end
for at = 1, #fields, 2 do
  call('HSET', key, fields[at], fields[at + 1])
end
call('EXPIRE', key, KEY_TTL_S)
return 1
