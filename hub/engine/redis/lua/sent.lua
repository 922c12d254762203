-- Removes the events up to and including one, and adds a gap if they were lost.
local millisecond, sequence = take():match('(%d+)-(%d+)$')
writeEvenIfFull()
openCounts()
redis.call('XTRIM', outbox, 'MINID', millisecond .. '-' .. digits(sequence + 1))
if take() == 'true' then addEvent('gap') end
return 0
