-- Extends a node's lease. One that has ended is left to the heartbeat, which knows what else that calls for.
writeEvenIfFull()
if alive(node) then redis.call('ZADD', nodes, digits(now + takeNumber() * 1000), node) end
return 0
