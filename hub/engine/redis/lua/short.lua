-- Returns, for as many channels as fill a page, the last seq, the number of entries after a cursor, and those.
-- Where they are too many or too large, the number is empty.
local shortLength, shortBytes = takeNumber(), takeNumber()

local earliest = math.huge
for i = taken + 3, #ARGV, 3 do earliest = math.min(earliest, tonumber(ARGV[i])) end
addRules(earliest)

-- readShort returns nil for a long replay. What it reads counts against the page either way.
local function readShort(channel, after, last)
  local key, count = stream(channel), 1 -- shows any entry that the index lacks
  if last > after then
    local kept, size = redis.pcall('XLEN', key), (redis.call('HGET', sizes, channel) or ''):match('^%d+')
    if type(kept) == 'table' then return nil end
    -- Going by the average spares reading large ones.
    count = math.min(shortLength, math.floor(shortBytes * math.max(kept, 1) / math.max(tonumber(size) or 0, 1))) + 1
    if count == 1 then return nil end
  end
  local entries, size = redis.pcall('XRANGE', key, '(' .. streamID(after), '+', 'COUNT', count), 0
  if entries.err then return nil end
  for _, entry in ipairs(entries) do size = size + #entry[2][2] end
  length, bytes = length - #entries, bytes - size
  return #entries < count and size <= shortBytes and entries or nil
end

while more() and length > 0 and bytes > 0 do
  local channel, ttl, after = take(), takeNumber(), takeNumber()
  local entries = readShort(channel, after, addLastSeq(channel, ttl))
  length, reply[#reply + 1] = length - 1, entries and tostring(#entries) or ''
  for _, entry in ipairs(entries or {}) do addEntry(reply, describe(entry)) end
end
return reply
