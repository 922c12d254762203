-- Registers a node's rules and removes expired channels. Returns 1 if there is more to do.
local stage, rules = take(), take()
local steps = 256
writeEvenIfFull()

-- rules:CONNECTION is what a node follows now, and retired:RULES the last seq at which any node followed those.
-- A node that has no rules yet cannot tell how long these matter.
local fields = redis.call('HGETALL', meta)
for i = 1, #fields, 2 do
  local field, value = fields[i], fields[i + 1]
  if rules ~= '' and field:match('^retired:') and tonumber(value) < seq - keyTTL * 1000 then
    resetSeq = math.max(resetSeq, tonumber(value))
    redis.call('HDEL', meta, field)
  end
end
for i = 1, #fields, 2 do
  local owner = fields[i]:match('^rules:(.*)')
  if owner and (not alive(owner) or owner == node and fields[i + 1] ~= rules) then
    redis.call('HSET', meta, 'retired:' .. fields[i + 1], digits(nextSeq()))
    redis.call('HDEL', meta, fields[i])
  end
end
if stage ~= 'leaving' and rules ~= '' then redis.call('HSET', meta, 'rules:' .. node, rules) end

local due = redis.call('ZRANGE', deadlines, '-inf', digits(seq), 'BYSCORE', 'LIMIT', '0', digits(steps))
for _, channel in ipairs(due) do expired = math.max(expired, forget(channel)) end
local overLimit = evict(steps, 16 * steps)

saveAll = true
save()
return (overLimit or #due == steps) and 1 or 0
