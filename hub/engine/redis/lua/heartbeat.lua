-- Renews a node's lease, and removes some entries of nodes that are gone.
-- Returns whether the node may be a keeper, the number of revocations, and whether there is more to remove.
local stage, lease, willing, revocationTTL = take(), takeNumber(), take() == 'true', take()
local steps = 512

writeEvenIfFull()
if stage == 'staying' and not alive(node) then return redis.error_reply(lapsed) end
local leaseEnd = digits(now + lease * 1000)
if stage == 'resuming' then -- what kept this node from renewing has kept the others too
  for _, owner in ipairs(redis.call('ZRANGE', nodes, '(0', digits(now), 'BYSCORE')) do
    if connected(owner) then redis.call('ZADD', nodes, leaseEnd, owner) end
  end
end
redis.call('ZADD', nodes, stage == 'leaving' and '0' or leaseEnd, node)
redis.call('PEXPIRE', nodes, keyTTL)

local list = keepers(now)
local rank = rankIn(list)
if not willing and list[rank] then
  table.remove(list, rank)
  saveKeepers(list)
  if redis.call('GET', own .. 'keeper') == node then redis.call('UNLINK', own .. 'keeper') end
end

local gone = redis.call('ZRANGE', nodes, '-inf', digits(now), 'BYSCORE', 'LIMIT', '0', '1')[1]
if gone then
  local refs = redis.call('SPOP', entriesKey(gone), digits(steps))
  for _, ref in ipairs(refs) do remove(gone, parseRef(ref)) end
  if #refs < steps then
    if leaseOf(gone) > 0 then noteLost(gone) end -- one that leaves sets its lease to 0
    redis.call('ZREM', nodes, gone)
  end
end

redis.call('PEXPIRE', own .. 'revoked', revocationTTL)
return { willing and rank <= maxKeepers and 1 or 0, redis.call('HLEN', own .. 'revoked'), gone and 1 or 0 }
