-- Some of the entries of one hash, but for tickets, which are most of them and hold nothing.
-- ARGV: the hash's name, a cursor
-- Reply: the next cursor, or 0 at the end, and then a list: identity, entry, ...
local cursor, fields = unpack(call('HSCAN', prefix .. ARGV[1], ARGV[2], 'COUNT', 1000))
local found = {}
for i = 1, #fields, 2 do
  if not is_ticket(fields[i + 1]) then
    found[#found + 1] = fields[i]
    found[#found + 1] = fields[i + 1]
  end
end
return {cursor, found}
