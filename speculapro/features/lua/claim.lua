-- Opens each record's entry, which then lasts until it is released.
-- ARGV: lease, identities (16 bytes each), content hashes (8 bytes each)
-- Reply: identity, entry, ... for the records that were already known
check_lease(ARGV[1])
local identities = split(ARGV[2], IDENTITY_BYTES)
local entries, closed = look_up(identities)
local fields, known = {}, {}
for i, identity in ipairs(identities) do
  local entry = entries[i]
  if entry then
    known[#known + 1] = identity
    known[#known + 1] = entry
  end
  if not entry then
    entry = string.sub(ARGV[3], CONTENT_BYTES * (i - 1) + 1, CONTENT_BYTES * i)
  elseif #entry == CONTENT_BYTES then
    entry = entry .. '!'
  elseif not closed[i] then
    entry = false
  end
  if entry then
    fields[#fields + 1] = identity
    fields[#fields + 1] = entry
  end
end
open(fields)
return known
