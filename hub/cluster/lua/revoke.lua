-- Announces revocations, and stores each user's latest.
local revoked, life, announcement = own .. 'revoked', take(), take()
writeEvenIfFull()

while more() do
  local user, at, text = take(), takeNumber(), take()
  local stored = redis.call('HGET', revoked, user) or ''
  if at >= (tonumber(stored:match('"at":(%d+),"reconnect":%a+}$')) or 0) then redis.call('HSET', revoked, user, text) end
  redis.call('PUBLISH', nodes, announcement .. text)
end
return redis.call('PEXPIRE', revoked, life)
