-- Stores plain messages that came after a mark, except those that the other keeper has stored.
local mark = take()
if tonumber(mark) < (tonumber(redis.call('HGET', meta, 'mark')) or 0) then return 0 end

-- leaveHole invalidates a channel's cursors, by naming a last message that its stream lacks.
local function leaveHole(channel)
  if lastSeq(channel) then redis.call('ZADD', ages, digits(nextSeq()), channel) else evicted = nextSeq() end
end

-- overtaker returns the seq of the first message that Sluice published after another, unless that is gone or is a deletion.
local function overtaker(channel, after)
  local key, start = stream(channel), streamID(after)
  local intact = redis.call('XRANGE', key, '-', start, 'COUNT', '1')[1]
  while true do
    local entry = redis.call('XRANGE', key, '(' .. start, '+', 'COUNT', '1')[1]
    local entrySeq, prev, _, _, via = describe(entry)
    if entrySeq == '' or via:sub(1, 1) == '-' or not intact and tonumber(prev) > after then return false end
    if via ~= 'plain' then return entrySeq end
    start, intact = entry[1], true
  end
end

-- keepLate stores messages that the stream cannot take, since it has later ones. Each has its overtaker's seq as its
-- score, and is its own seq, the length of its from, that and its data. They count towards the channel's size.
local function keepLate(channel, keep, ttl, messages)
  local key, overtakers, added = late(channel), {}, 0
  for _, m in ipairs(messages) do
    if overtakers[m.after] == nil then overtakers[m.after] = overtaker(channel, m.after) end
    if overtakers[m.after] then
      local member = digits(nextSeq()) .. ' ' .. #m.from .. ' ' .. m.from .. m.data
      redis.call('ZADD', key, overtakers[m.after], member)
      added = added + #member + messageOverhead
    end
  end
  if added == 0 then return end
  local first = tonumber((describe(redis.call('XRANGE', stream(channel), '-', '+', 'COUNT', '1')[1]))) or 0
  for _ = 1, 2 * #messages do
    local oldestLate = redis.call('ZRANGE', key, '0', '0', 'WITHSCORES')
    if #oldestLate == 0 or tonumber(oldestLate[2]) >= first and redis.call('ZCARD', key) < keep then break end
    redis.call('ZREM', key, oldestLate[1])
  end
  redis.call('PEXPIRE', key, digits(math.ceil(ttl / 1000)))
  loadTallies()
  local bytes, overhead, tag = sizeOf(channel)
  setSize(channel, bytes + added, overhead, tag)
  account(tag, added, 0)
end

while more() do
  local channel, rule = take(), takeRule()
  local hole, count, length = take() == 'true', takeNumber(), takeNumber()
  local done = tonumber((redis.call('HGET', plainCounts, channel) or ''):match('^' .. mark .. ' (%d+)')) or 0
  local newestKept, batch, overtaken = 0, newBatch(), {}
  if count > done then
    redis.call('HSET', plainCounts, channel, mark .. ' ' .. digits(count)) -- a full Redis stops here
    if usable(stream(channel), 'XLEN') then
      local topSeq, _, _, _, topVia = newest(channel)
      newestKept = topVia ~= 'plain' and tonumber(topSeq) or 0
    else
      hole, done = true, count
    end
  end
  for number = count - length + 1, count do
    local after, from, data = takeNumber(), take(), take()
    if number > done and after >= newestKept then
      addTo(batch, channel, rule, newMessage(data, { from = from, via = 'plain', skip = '' }))
    elseif number > done then
      hole, overtaken[#overtaken + 1] = true, { after = after, from = from, data = data }
    end
  end
  if #overtaken > 0 and rule.keep ~= '1' and lastSeq(channel) and usable(late(channel), 'ZCARD') then
    keepLate(channel, tonumber(rule.keep), rule.ttl, overtaken)
  end
  append(batch)
  if hole then leaveHole(channel) end
end
redis.call('PEXPIRE', plainCounts, digits(keyTTL))
save()
return 0
