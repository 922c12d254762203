-- Announces revocations, and stores each user's latest cut-off and latest sids.
local revoked, keyTTL, maxSIDs = own .. 'revoked', take(), takeNumber()

-- All are announced first, since a Redis that refuses writes can still do that.
canWrite() -- so that a full Redis counts them
local cutoffs, sidsByField = {}, {}
while more() do
  local word, field, sid, at, text = take(), take(), take(), takeNumber(), take()
  announce(nodes, word .. ' ' .. text)
  if sid == '' then
    table.insert(cutoffs, { user = field, at = at, text = text })
  else
    sidsByField[field] = sidsByField[field] or {}
    table.insert(sidsByField[field], cjson.decode(text))
  end
end

writeEvenIfFull()
for _, cutoff in ipairs(cutoffs) do
  local stored = redis.call('HGET', revoked, cutoff.user) or ''
  if cutoff.at >= (tonumber(stored:match('"at":(%d+),"reconnect":%a+}$')) or 0) then
    redis.call('HSET', revoked, cutoff.user, cutoff.text)
  end
end

for field, added in pairs(sidsByField) do
  local latest, list = {}, {}
  for _, revocations in ipairs({ cjson.decode(redis.call('HGET', revoked, field) or '[]'), added }) do
    for _, r in ipairs(revocations) do
      if not latest[r.sid] or latest[r.sid].at <= r.at then latest[r.sid] = r end
    end
  end
  for _, r in pairs(latest) do table.insert(list, r) end
  table.sort(list, function(a, b) return a.at < b.at or a.at == b.at and a.sid < b.sid end)
  redis.call('HSET', revoked, field, cjson.encode({ unpack(list, math.max(1, #list - maxSIDs + 1)) }))
end
return redis.call('PEXPIRE', revoked, keyTTL)
