-- XRANGE or XREVRANGE that stops at so many bytes, though not before its second entry. Returns 1 if it did, and the entries.
local command, key, start, finish, length, bytes, overhead = take(), take(), take(), take(), takeNumber(), takeNumber(), takeNumber()
local entries, count, largest = {}, 1, 1
while length > 0 do
  local batch = redis.call(command, key, start, finish, 'COUNT', digits(count))
  for _, entry in ipairs(batch) do
    if bytes <= 0 and #entries > 1 then return { 1, entries } end
    local size = #entry[2][2] + overhead
    entries[#entries + 1], start, length, bytes, largest = entry, '(' .. entry[1], length - 1, bytes - size, math.max(largest, size)
  end
  if #batch < count then break end
  count = math.min(16, length, math.max(math.ceil(bytes / largest), 1))
end
return { 0, entries }
