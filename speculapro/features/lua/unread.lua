-- ARGV: how many markers are wanted at most
-- Reply: the names of the batches that are marked as a whole, and the markers of other rows without a snapshot
return {call('HKEYS', prefix .. 'batches'), call('SRANDMEMBER', prefix .. 'unread', ARGV[1])}
