-- Stores values that came by plain PUBLISH, unless something newer has been stored meanwhile.
if redis.call('GET', own .. 'keeper') ~= node then return 0 end

while more() do
  local channel, ttl, after, data = take(), takeNumber(), takeNumber(), take()
  local topSeq, topPrev, _, _, topVia = newest(channel)
  if topVia == 'plain' or (tonumber(topSeq) or 0) <= after then
    local prev = topVia == 'plain' and tonumber(topSeq) == lastSeq(channel) and tonumber(topPrev) or nil
    append(channel, '1', ttl, { { seq = tick(), data = data, from = '', via = 'plain', skip = '' } }, prev)
  end
end
save()
return 0
