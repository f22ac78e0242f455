-- ARGV: identities (16 bytes each)
-- Reply: identity, entry, ... for the records that are known
local identities = split(ARGV[1], IDENTITY_BYTES)
local known = {}
for i, entry in ipairs((look_up(identities))) do
  if entry then
    known[#known + 1] = identities[i]
    known[#known + 1] = entry
  end
end
return known
