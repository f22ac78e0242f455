-- Replaces an entry wherever it stands, unless it has changed.
-- ARGV: its identity, the entry as it was read, and the new one or '' to remove it
for slot = -2, RING - 1 do
  local key = prefix .. (slot == -2 and 'open' or slot == -1 and 'stale' or 'done' .. slot)
  if call('HGET', key, ARGV[1]) == ARGV[2] then
    if ARGV[3] == '' then
      call('HDEL', key, ARGV[1])
    else
      call('HSET', key, ARGV[1], ARGV[3])
    end
  end
end
return 0
