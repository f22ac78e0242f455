-- Lets rows be folded, now that their records have snapshots.
-- A second writer may still be about to append the same row. Its lease ends well before the guard does.
-- ARGV: 1 to guard the markers or 0, markers (8 bytes each)
local markers = split(ARGV[2], 8)
local unread, guarded = prefix .. 'unread', prefix .. 'guarded'
local now = now_s()
call('ZREMRANGEBYSCORE', guarded, 0, now - 120)
if ARGV[1] == '1' then
  for i, is_unread in ipairs(call('SMISMEMBER', unread, unpack(markers))) do
    if is_unread == 1 then
      call('ZADD', guarded, now, markers[i])
    end
  end
  call('EXPIRE', guarded, 120)
end
return call('SREM', unread, unpack(markers))
