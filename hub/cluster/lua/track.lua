-- Sets entries, or removes those that are empty. Only real changes are announced.
if not alive(node) then return redis.error_reply(lapsed) end
writeEvenIfFull()

while more() do
  local channel, id, entry = take(), take(), take()
  if entry == '' then
    remove(node, channel, id)
  else
    local link, before = split(redis.call('HGET', room(channel), id))
    redis.call('SADD', roster(node), listing(channel, id))
    redis.call('HSET', room(channel), id, node .. ' ' .. entry)
    redis.call('PEXPIRE', room(channel), life)
    if before ~= entry or link ~= node and not alive(link) then redis.call('PUBLISH', room(channel), '+' .. entry) end
  end
end
redis.call('PEXPIRE', roster(node), life)
return 0
