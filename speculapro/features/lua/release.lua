-- Moves committed records' entries into a ring of hashes, of which the oldest is dropped at each turn.
-- Only releases turn the ring, so the replay window stands still during an outage.
-- ARGV: the replay window in ms, then for each record its identity (16 bytes) and content hash (8)
local window_ms = tonumber(ARGV[1])
local opened, turn = prefix .. 'open', prefix .. 'turn'
local identities, fields = {}, {}
local PAIR_BYTES = IDENTITY_BYTES + CONTENT_BYTES
for i = 1, #ARGV[2] / PAIR_BYTES do
  identities[i] = sub(ARGV[2], PAIR_BYTES * (i - 1) + 1, PAIR_BYTES * i - CONTENT_BYTES)
end

-- A record that lost to other content closes only an entry that was committed before.
local function may_close(i, entry)
  if sub(entry, 1, CONTENT_BYTES) == sub(ARGV[2], PAIR_BYTES * i - CONTENT_BYTES + 1, PAIR_BYTES * i) then
    return true
  end
  for slot = 0, RING - 1 do
    if call('HEXISTS', prefix .. 'done' .. slot, identities[i]) == 1 then
      return true
    end
  end
  return false
end

local entries, count = call('HMGET', opened, unpack(identities)), 0
for i = 1, #identities do
  local entry = entries[i]
  -- An entry without a snapshot or a ticket belongs to a writer that is still at work.
  if entry and #entry > CONTENT_BYTES + 1 and may_close(i, entry) then
    count = count + 2
    fields[count - 1], fields[count] = identities[i], entry
  end
end

local number = tonumber(call('GET', turn) or 0)
if call('SET', prefix .. 'turned', '', 'NX', 'PX', math.ceil(window_ms / (RING - 1))) then
  number = number + 1
  call('UNLINK', prefix .. 'done' .. number % RING)
  call('SET', turn, number, 'EX', KEY_TTL_S)
end
if #fields > 0 then
  local done = prefix .. 'done' .. number % RING
  call('HSET', done, unpack(fields))
  call('PEXPIRE', done, window_ms + 7 * 86400000)
  for i = 1, #fields / 2 do
    identities[i] = fields[2 * i - 1]
  end
  call('HDEL', opened, unpack(identities, 1, #fields / 2))
end

-- Entries that nobody released, as after a crash just past the commit, go after 30 to 60 days.
if call('SET', prefix .. 'swept', '', 'NX', 'EX', 30 * 86400) and number > 1 then
  call('UNLINK', prefix .. 'stale')
  if call('EXISTS', opened) == 1 then
    call('RENAME', opened, prefix .. 'stale')
  end
end
return #fields / 2
