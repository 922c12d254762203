-- Renews a node's leases, and removes some entries of nodes that are gone.
-- Returns whether the node is the keeper, the number of revocations, and whether there is more to remove.
local stage, lease, keeperLease, revocationLife = take(), takeNumber(), take(), take()
local steps = 512

if stage == 'staying' and not alive(node) then return redis.error_reply(lapsed) end
writeEvenIfFull()
redis.call('ZADD', nodes, stage == 'leaving' and '0' or digits(now + lease * 1000), node)
redis.call('PEXPIRE', nodes, life)

local holder = keeper()
local keeping = keeperLease ~= '0' and (not holder or holder == node)
if keeping then
  redis.call('SET', own .. 'keeper', node, 'PX', keeperLease)
elseif holder == node then
  redis.call('UNLINK', own .. 'keeper')
end

local gone = redis.call('ZRANGE', nodes, '-inf', digits(now), 'BYSCORE', 'LIMIT', '0', '1')[1]
if gone then
  local listings = redis.call('SPOP', roster(gone), digits(steps))
  for _, text in ipairs(listings) do
    local length, rest = split(text)
    remove(gone, rest:sub(1, length), rest:sub(length + 1))
  end
  if #listings < steps then redis.call('ZREM', nodes, gone) end
end

redis.call('PEXPIRE', own .. 'revoked', revocationLife)
return { keeping and 1 or 0, redis.call('HLEN', own .. 'revoked'), gone and 1 or 0 }
