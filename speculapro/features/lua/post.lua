-- Replaces one worker's entry on a board, and reads them all. Entries go ten minutes after their last post.
-- ARGV: the board's name, the worker's name, its entry or '' to withdraw it
-- Reply: name, entry, ...; each entry starts with the time of its post in microseconds (8 bytes, big-endian)
local key, time = prefix .. ARGV[1], call('TIME')
local now_us = time[1] * 1000000 + time[2]
if ARGV[3] == '' then
  call('HDEL', key, ARGV[2])
else
  call('HSET', key, ARGV[2], struct.pack('>I8', now_us) .. ARGV[3])
  call('EXPIRE', key, 600)
end
local board = call('HGETALL', key)
for at = 1, #board, 2 do
  if struct.unpack('>I8', board[at + 1]) < now_us - 600000000 then
    call('HDEL', key, board[at])
  end
end
return board
