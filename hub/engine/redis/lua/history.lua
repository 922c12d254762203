-- Returns a channel's last seq, and a page of its entries after a cursor.
local channel, ttl, after = take(), takeNumber(), takeNumber()
addRules(after)
addLastSeq(channel, ttl)

-- Entries may be large, so each read asks for no more than would fit if all were like the largest so far.
local start, count, largest = streamID(after), 1, 1
while length > 0 and bytes > 0 do
  local entries = redis.call('XRANGE', stream(channel), '(' .. start, '+', 'COUNT', digits(count))
  for _, entry in ipairs(entries) do
    local size = addEntry(reply, describe(entry))
    start, length, bytes, largest = entry[1], length - 1, bytes - size, math.max(largest, size)
    if bytes <= 0 then break end
  end
  if #entries < count then break end
  count = math.min(8, length, math.ceil(bytes / largest))
end
return reply
