-- Records that all plain messages before a mark are stored. The caller has stored those since the mark
-- that it names as the previous one, which is 0 if it has only just subscribed.
-- Returns 0 if the senior keeper has yet to store what came before that.
local mark, publishCount, previous = take(), take(), takeNumber()
local marks = redis.call('HMGET', meta, 'mark', 'tally', 'unheard')
local checkpoint = tonumber(marks[1])
if checkpoint and checkpoint >= tonumber(mark) then return 1 end
writeEvenIfFull()

if checkpoint and (previous == 0 or previous > checkpoint) and publishCount ~= marks[2] then
  local senior = keepers(now)[1]
  if senior and senior.owner ~= node then return 0 end
  redis.call('HSET', meta, 'unheard', digits(math.max(tonumber(mark), tonumber(marks[3]) or 0)))
end
redis.call('HSET', meta, 'mark', mark, 'tally', publishCount)
redis.call('UNLINK', plainCounts)
return 1
