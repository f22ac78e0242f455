-- Takes the markers of records that two writers worked on out of the unread set.
-- The other writer may still be about to append the same rows. Its lease ends well before the guard does.
-- ARGV: markers (8 bytes each)
local markers = split(ARGV[1], WORD_BYTES)
local unread, guarded = prefix .. 'unread', prefix .. 'guarded'
local now = now_s()
call('ZREMRANGEBYSCORE', guarded, 0, now - 120)
for i, is_unread in ipairs(call('SMISMEMBER', unread, unpack(markers))) do
  if is_unread == 1 then
    call('ZADD', guarded, now, markers[i])
    call('EXPIRE', guarded, 120)
  end
end
return call('SREM', unread, unpack(markers))
