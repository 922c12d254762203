-- The last few connections whose leases ran out, so that an operator can be told of a node that is no longer listed.
local lost = own .. 'lost' -- sorted set: connection id, by the end of its lease
local maxLost, lostTTL = 16, '600000'

local function noteLost(owner)
  redis.call('ZADD', lost, digits(leaseOf(owner)), owner)
  if redis.call('ZCARD', lost) > maxLost then redis.call('ZREM', lost, redis.call('ZRANGE', lost, '0', '0')[1]) end
  redis.call('PEXPIRE', lost, lostTTL)
end
