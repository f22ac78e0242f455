-- Reads a journal and some of its pages at one instant.
-- ARGV: digest, page IDs...
-- Reply: base, tail, pages
local digest = ARGV[1]
return {
  call('GET', prefix .. 'b' .. digest),
  call('GET', prefix .. 't' .. digest),
  call('HMGET', prefix .. 'p' .. digest, unpack(ARGV, 2)),
}
