-- Replaces each journal's base and cuts the folded rows off its tail, unless another writer was first.
-- ARGV, for each journal: a header, the new base, then an ID and a page for each page changed
-- Header: digest (16 bytes), old version (8), last folded marker (8), its offset, bytes folded, pages (4 each)
local at, folded = 1, 0
while at < #ARGV do
  local digest, version, marker, offset, cut, pages = struct.unpack('<c16c8c8I4I4I4', ARGV[at])
  local base, tail = prefix .. 'b' .. digest, prefix .. 't' .. digest
  local stored = call('GETRANGE', base, 0, WORD_BYTES - 1)
  if (stored == '' and string.rep('\0', WORD_BYTES) or stored) == version then
    local rest = call('GETRANGE', tail, offset, -1)
    if string.sub(rest, 1, WORD_BYTES) == marker then
      local ttl = call('TTL', tail)
      local book = prefix .. 'p' .. digest
      for i = at + 2, at + 2 * pages, 2 do
        if ARGV[i + 1] == '' then
          call('HDEL', book, ARGV[i])
        else
          call('HSET', book, ARGV[i], ARGV[i + 1])
        end
      end
      if pages > 0 then
        call('EXPIRE', book, ttl)
      end
      call('SET', base, ARGV[at + 1], 'EX', ttl)
      call('SET', tail, string.sub(rest, cut - offset + 1), 'KEEPTTL')
      folded = folded + 1
    end
  end
  at = at + 2 + 2 * pages
end
return folded
