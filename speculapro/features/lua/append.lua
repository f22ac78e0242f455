-- Adds rows to their journals' tails, except those whose markers show that they are there already.
-- ARGV: lease, digests (16 bytes each), every row's marker (8 bytes each), then each journal's rows
check_lease(ARGV[1])
local markers = split(ARGV[3], WORD_BYTES)
local stem, tails, renew = prefix .. 't', {}, {}

-- Scripts cannot roll back, so every key is looked at before a row is written.
for i, digest in ipairs(split(ARGV[2], DIGEST_BYTES)) do
  tails[i] = stem .. digest
  if call('TTL', tails[i]) < 192 * 86400 then
    renew[i] = true
    call('EXPIRE', prefix .. 'b' .. digest, KEY_TTL_S)
    call('EXPIRE', prefix .. 'p' .. digest, KEY_TTL_S)
  end
end
local unread = call('SMISMEMBER', prefix .. 'unread', unpack(markers))
local guarded = {}
if call('EXISTS', prefix .. 'guarded') == 1 then
  guarded = call('ZMSCORE', prefix .. 'guarded', unpack(markers))
end
local there, added = {}, {}
for i = 1, #markers do
  if unread[i] == 1 or guarded[i] then
    there[markers[i]] = true
  else
    added[#added + 1] = markers[i]
  end
end

local function not_yet_there(rows)
  local kept, at = {}, 1
  while at < #rows do
    local length = string.byte(rows, at + WORD_BYTES) % 128  -- the low 7 bits of the stamp
    local next_at = at + WORD_BYTES * length
    if not there[string.sub(rows, at, at + WORD_BYTES - 1)] then
      kept[#kept + 1] = string.sub(rows, at, next_at - 1)
    end
    at = next_at
  end
  return table.concat(kept)
end

if #added > 0 then
  for i = 1, #tails do
    call('APPEND', tails[i], #added == #markers and ARGV[3 + i] or not_yet_there(ARGV[3 + i]))
    if renew[i] then
      call('EXPIRE', tails[i], KEY_TTL_S)
    end
  end
  call('SADD', prefix .. 'unread', unpack(added))
  call('EXPIRE', prefix .. 'unread', KEY_TTL_S)
end
return #added
