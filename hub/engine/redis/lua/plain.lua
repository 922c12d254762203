-- Stores plain messages that came after a mark, except those that the other keeper has stored.
local mark = take()
if tonumber(mark) < (tonumber(redis.call('HGET', meta, 'mark')) or 0) then return 0 end

-- leaveHole invalidates a channel's cursors, by naming a last message that its stream lacks.
local function leaveHole(channel)
  if lastSeq(channel) then redis.call('ZADD', ages, digits(nextSeq()), channel) else evicted = nextSeq() end
end

while more() do
  local channel, rule, keep, ttl = take(), take(), take(), takeNumber()
  local hole, count, length = take() == 'true', takeNumber(), takeNumber()
  local done = tonumber((redis.call('HGET', plainCounts, channel) or ''):match('^' .. mark .. ' (%d+)')) or 0
  local newestKept, messages = 0, {}
  if count > done then
    redis.call('HSET', plainCounts, channel, mark .. ' ' .. digits(count)) -- a full Redis stops here
    local topSeq, _, _, _, topVia = newest(channel)
    newestKept = topVia ~= 'plain' and tonumber(topSeq) or 0
  end
  for number = count - length + 1, count do
    local after, from, data = takeNumber(), take(), take()
    if number > done and after >= newestKept then
      messages[#messages + 1] = { seq = nextSeq(), data = data, from = from, via = 'plain', skip = '' }
    elseif number > done then
      hole = true -- a stream cannot take it before the later message that it already has
    end
  end
  if #messages > 0 then append(channel, rule, keep, ttl, messages) end
  if hole then leaveHole(channel) end
end
redis.call('PEXPIRE', plainCounts, digits(keyTTL))
save()
return 0
