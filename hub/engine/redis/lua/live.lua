-- Returns the connections that hold a lease.
return redis.call('ZRANGE', nodes, '(' .. digits(now), '+inf', 'BYSCORE')
