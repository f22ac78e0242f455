-- Marks each row of these batches by itself, and any that they have yet to append. Their leases end long before that does.
-- ARGV: the batches' names
local batches, unread = prefix .. 'batches', prefix .. 'unread'
for _, name in ipairs(ARGV) do
  call('SET', prefix .. 'spilled' .. name, '', 'EX', 120)
  for _, marker in ipairs(split(call('HGET', batches, name) or '', WORD_BYTES)) do
    call('SADD', unread, marker)
  end
  call('HDEL', batches, name)
end
call('EXPIRE', unread, KEY_TTL_S)
