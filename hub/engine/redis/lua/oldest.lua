-- Returns the first batch of events, if the caller is the sender.
writeEvenIfFull() -- events that cannot be removed would be sent again and again
if redis.call('HGET', state, 'sender') ~= node or not alive(node) then return {} end
return redis.call('XRANGE', outbox, '-', '+', 'COUNT', digits(batchSize))
