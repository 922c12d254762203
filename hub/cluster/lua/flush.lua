-- Passes a request to the keeper, and returns 0 if there is none.
local holder = keeper()
if not holder then return 0 end
redis.call('PUBLISH', own .. 'node:' .. holder, take())
return 1
