-- Stores each entry, unless another writer has stored or extended a snapshot since it was read.
-- It replaces a ticket: the caller has the snapshot from its sheet, or knows that the sheet will have none.
-- ARGV: lease, plan ID, the plan's definitions, identities (16 bytes each),
--       the entries' lengths when read (4 bytes each), entries...
-- Reply: identity, entry, ... for the records that another writer has touched
check_lease(ARGV[1])
local plan = prefix .. 'plan' .. ARGV[2]
if call('EXPIRE', plan, KEY_TTL_S) == 0 then
  call('SET', plan, ARGV[3], 'EX', KEY_TTL_S)
end
local identities = split(ARGV[4], IDENTITY_BYTES)
local entries = look_up(identities)
local fields, shared = {}, {}
for i, identity in ipairs(identities) do
  local entry = entries[i]
  local size = entry and #entry or CONTENT_BYTES
  if size <= CONTENT_BYTES + 1 or is_ticket(entry) or size == struct.unpack('<I4', ARGV[5], 4 * i - 3) then
    entry = ARGV[5 + i]
    fields[#fields + 1] = identity
    fields[#fields + 1] = entry
  end
  if size > CONTENT_BYTES then
    shared[#shared + 1] = identity
    shared[#shared + 1] = entry
  end
end
open(fields)
return shared
