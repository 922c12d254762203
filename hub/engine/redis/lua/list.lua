-- Returns the cursor to go on from, and a page of a channel's entries.
local channel, renewable, cursor, count = take(), take() == 'true', take(), take()

-- Where a lease was evicted, or none can be renewed, a node counts as present while it is connected.
local function present(owner)
  local lease = leaseOf(owner)
  return (lease or 0) > now or not (lease and renewable) and connected(owner)
end

local page = redis.call('HSCAN', presenceKey(channel), cursor, 'COUNT', count)
local reply, isPresent = { page[1] }, {}
for i = 2, #page[2], 2 do
  local owner, entry = split(page[2][i])
  if owner and isPresent[owner] == nil then isPresent[owner] = present(owner) end
  if isPresent[owner] then reply[#reply + 1] = entry end
end
return reply
