#!lua
-- Put before every script. KEYS[1] is a tag's prefix: it routes the call, and starts every key.
-- A record's entry is its content hash (8 bytes), then nothing while its first writer works on it,
-- '!' once a second writer has claimed it, a ticket for its place on a sheet, or its snapshot.
local prefix = KEYS[1]
local call, sub = redis.call, string.sub
local KEY_TTL_S = 200 * 86400
local RING = 5
local IDENTITY_BYTES, CONTENT_BYTES, WORD_BYTES = 16, 8, 8

local function split(blob, size)
  local parts = {}
  for i = 1, #blob / size do
    parts[i] = sub(blob, (i - 1) * size + 1, i * size)
  end
  return parts
end

-- A ticket starts with '@', or with '#' once it has been released.
local function is_ticket(entry)
  local sign = sub(entry, CONTENT_BYTES + 1, CONTENT_BYTES + 1)
  return sign == '@' or sign == '#'
end

local function now_s()
  return tonumber(call('TIME')[1])
end

local function check_lease(lease)
  if now_s() >= tonumber(lease) then
    error({err = 'LEASE expired'})
  end
end

-- The entry of each identity or false, and which of them are no longer among the open ones.
local function look_up(identities)
  local entries = call('HMGET', prefix .. 'open', unpack(identities))
  local missing, places, closed, count = {}, {}, {}, 0
  for i = 1, #identities do
    if not entries[i] then
      count = count + 1
      missing[count], places[count] = identities[i], i
    end
  end
  if count == 0 then
    return entries, closed
  end
  local newest = tonumber(call('GET', prefix .. 'turn') or 0)
  for age = 0, RING do
    local key = prefix .. (age < RING and 'done' .. (newest - age) % RING or 'stale')
    if call('EXISTS', key) == 1 then
      local found = call('HMGET', key, unpack(missing))
      for i = 1, count do
        local entry = found[i]
        if entry and not entries[places[i]] then
          if age < RING and is_ticket(entry) then  -- a stale one was never released
            entry = sub(entry, 1, CONTENT_BYTES) .. '#' .. sub(entry, CONTENT_BYTES + 2)
          end
          entries[places[i]] = entry
          closed[places[i]] = true
        end
      end
    end
  end
  return entries, closed
end

local function open(fields)
  if #fields > 0 then
    call('HSET', prefix .. 'open', unpack(fields))
    call('EXPIRE', prefix .. 'open', KEY_TTL_S)
  end
end
