-- Adds each row to its journal's tail, unless its marker shows that it is there already.
-- ARGV: lease, entries (a journal's digest of 16 bytes, then a tail row)
check_lease(ARGV[1])
local blob, sub, byte = ARGV[2], string.sub, string.byte
local tails, rows, markers, renew = {}, {}, {}, {}
local stem = prefix .. 't'
local at, count, size = 1, 0, #blob

-- Scripts cannot roll back, so every key is looked at before a row is written.
while at < size do
  local stop = at + 15 + 8 * byte(blob, at + 24)
  local digest = sub(blob, at, at + 15)
  local tail = stem .. digest
  count = count + 1
  tails[count], markers[count], rows[count] = tail, sub(blob, at + 16, at + 23), sub(blob, at + 16, stop)
  if renew[tail] == nil then
    renew[tail] = call('TTL', tail) < 192 * 86400
    if renew[tail] then
      call('EXPIRE', prefix .. 'b' .. digest, KEY_TTL_S)
      call('EXPIRE', prefix .. 'p' .. digest, KEY_TTL_S)
    end
  end
  at = stop + 1
end
local unread = call('SMISMEMBER', prefix .. 'unread', unpack(markers))
local guarded = {}
if call('EXISTS', prefix .. 'guarded') == 1 then
  guarded = call('ZMSCORE', prefix .. 'guarded', unpack(markers))
end

local added = {}
for i = 1, count do
  if unread[i] == 0 and not guarded[i] then
    call('APPEND', tails[i], rows[i])
    added[#added + 1] = markers[i]
    if renew[tails[i]] then
      call('EXPIRE', tails[i], KEY_TTL_S)
      renew[tails[i]] = false
    end
  end
end
if #added > 0 then
  call('SADD', prefix .. 'unread', unpack(added))
  call('EXPIRE', prefix .. 'unread', KEY_TTL_S)
end
return #added
