-- Returns each connection whose lease has lately run out, and for how many milliseconds it has been so.
local found = {}
for _, key in ipairs({ lost, nodes }) do
  for _, owner in ipairs(redis.call('ZRANGE', key, digits(now - lostTTL * 1000), digits(now), 'BYSCORE')) do
    found[#found + 1] = owner
    found[#found + 1] = digits((now - redis.call('ZSCORE', key, owner)) / 1000)
  end
end
return found
