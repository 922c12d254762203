-- Sets entries, or removes those that are empty. Only real changes are announced.
-- Returns the time of each one's last change, which the node gives back whenever it writes the entry again.
if not canWrite() then -- watchers can still be told who has left
  while more() do
    local channel, id, entry, _, _ = take(), take(), take(), take(), take()
    if entry == '' then announce(presenceKey(channel), '-' .. id) end
  end
  writeEvenIfFull() -- fails with the cause
end
if not alive(node) then return redis.error_reply(lapsed) end

local times = {}
while more() do
  local channel, id, entry, at, how = take(), take(), take(), take(), take()
  if entry == '' then
    remove(node, channel, id)
  else
    local owner, stored = split(redis.call('HGET', presenceKey(channel), id))
    local before, changed = unstamp(stored)
    local isNew = at == '0' -- even if Redis has it: it may have refused a removal that watchers were told of
    if isNew then at = before == entry and changed or digits(now + #times) end
    redis.call('SADD', entriesKey(node), entryRef(channel, id))
    redis.call('HSET', presenceKey(channel), id, node .. ' ' .. stamp(entry, at))
    redis.call('PEXPIRE', presenceKey(channel), keyTTL)
    if isNew or before ~= entry or owner ~= node and not alive(owner) then announce(presenceKey(channel), '+' .. entry) end
  end
  if how ~= '' then recount(channel, id, how) end
  times[#times + 1] = at
end
redis.call('PEXPIRE', entriesKey(node), keyTTL)
return times
