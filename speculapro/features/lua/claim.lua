-- Opens each record's entry, which then lasts until it is released.
-- ARGV: lease, the size of a claim, claims: each an identity (16 bytes) and the entry to open if it has none
-- Reply: identity, entry, ... for the records that were already known
check_lease(ARGV[1])
local size, claims, identities = tonumber(ARGV[2]), ARGV[3], {}
for i = 1, #claims / size do
  identities[i] = sub(claims, size * (i - 1) + 1, size * (i - 1) + IDENTITY_BYTES)
end
local entries, closed = look_up(identities)
local fields, count, known = {}, 0, {}
for i = 1, #identities do
  local entry = entries[i]
  if entry then
    known[#known + 1] = identities[i]
    known[#known + 1] = entry
  end
  if not entry then
    entry = sub(claims, size * (i - 1) + IDENTITY_BYTES + 1, size * i)
  elseif #entry == CONTENT_BYTES then
    entry = entry .. '!'
  elseif not closed[i] then
    entry = false
  end
  if entry then
    count = count + 2
    fields[count - 1], fields[count] = identities[i], entry
  end
end
open(fields)
return known
