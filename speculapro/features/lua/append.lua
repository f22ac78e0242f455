-- Adds rows to their journals' tails, except those whose markers show that they are there already.
-- A batch whose records nobody else has touched is marked as a whole, under its name.
-- ARGV: lease; for each journal a digest (16 bytes), a length (8) and its rows; the name or ''; the rows' markers
check_lease(ARGV[1])
local name, batches, unread, guarded = ARGV[3], prefix .. 'batches', prefix .. 'unread', prefix .. 'guarded'
local stem, tails, rows, renew = prefix .. 't', {}, {}, {}

-- Scripts cannot roll back, so every key is looked at before a row is written.
local at, count, digest = 1, 0
while at < #ARGV[2] do
  count = count + 1
  digest, rows[count], at = struct.unpack('<c16I8c0', ARGV[2], at)
  tails[count] = stem .. digest
  renew[count] = call('TTL', tails[count]) < 192 * 86400
  if renew[count] then
    call('EXPIRE', prefix .. 'b' .. digest, KEY_TTL_S)
    call('EXPIRE', prefix .. 'p' .. digest, KEY_TTL_S)
  end
end

local is_whole = name ~= '' and call('EXISTS', prefix .. 'spilled' .. name) == 0
if is_whole and call('HEXISTS', batches, name) == 1 then
  return
end
local any_guarded, added = not is_whole and call('EXISTS', guarded) == 1, {}

local function not_yet_there(joined)
  local kept, start = {}, 1
  while start < #joined do
    local length = string.byte(joined, start + WORD_BYTES) % 128  -- the low 7 bits of the stamp
    local marker, stop = sub(joined, start, start + WORD_BYTES - 1), start + WORD_BYTES * length
    if call('SISMEMBER', unread, marker) == 0 and not (any_guarded and call('ZSCORE', guarded, marker)) then
      kept[#kept + 1], added[#added + 1] = sub(joined, start, stop - 1), marker
    end
    start = stop
  end
  return table.concat(kept)
end

-- Rows before markers: if Redis refuses the first row, the retry must not take it for written.
for i = 1, count do
  call('APPEND', tails[i], is_whole and rows[i] or not_yet_there(rows[i]))
  if renew[i] then
    call('EXPIRE', tails[i], KEY_TTL_S)
  end
end
if is_whole then
  call('HSET', batches, name, ARGV[4])
end
for first = 1, #added, 1000 do
  call('SADD', unread, unpack(added, first, math.min(first + 999, #added)))
end
call('EXPIRE', is_whole and batches or unread, KEY_TTL_S)
