-- Stores messages. A call of Redis costs more than most of the commands, so a batch shares what it can.

-- usable reports whether a key is absent, or has the type that a command counts. Any other would fail the script, and with it
-- other channels' messages. TYPE is not in the documented ACL.
local function usable(key, counter)
  local count = redis.pcall(counter, key)
  return type(count) ~= 'table' or not count.err:find('WRONGTYPE', 1, true)
end

-- takeRule reads a rule. Expiry is renewed once in each of its periods, so Redis may hold a message for one more. No reader is given it.
local function takeRule()
  local match, keep, ttl = take(), take(), take()
  local period = math.min(math.ceil(ttl / 16) + 1, 60000000)
  local periods = math.ceil(seq / period)
  local deadline = periods * period + ttl + 10000 -- each message of a script moves seq on by one
  return { name = ttl .. ' ' .. match, keep = keep, ttl = tonumber(ttl), period = digits(periods), deadline = deadline }
end

-- newMessage gives a message its seq. A sender has from, via and skip, and perhaps deleted.
-- Printing a whole seq is slow, and those of a batch begin alike, so their milliseconds are printed once.
local millisecond, millisecondDigits
local function newMessage(data, sender)
  local rest = nextSeq() % 1000
  if millisecond ~= seq - rest then millisecond, millisecondDigits = seq - rest, digits((seq - rest) / 1000) end
  rest = string.format('%03d', rest)
  return { digits = millisecondDigits .. rest, id = millisecondDigits .. '-' .. rest, data = data, sender = sender }
end

-- A batch has a run of messages for each channel, with the caller's index of the first.
local function newBatch() return { channels = {}, runs = {}, byChannel = {}, lasts = {} } end

-- lastIn returns a channel's last seq before the batch, as Redis prints it, or false if the index lacks the channel.
local function lastIn(batch, channel)
  if batch.lasts[channel] == nil then batch.lasts[channel] = redis.call('ZSCORE', ages, channel) end
  return batch.lasts[channel]
end

local function addTo(batch, channel, rule, m, index)
  local run = batch.byChannel[channel]
  if run then
    run[#run + 1] = m
  else
    run = { m, rule = rule, index = index }
    batch.byChannel[channel], batch.runs[#batch.runs + 1], batch.channels[#batch.runs + 1] = run, run, channel
  end
end

-- tagFor returns a rule's tag. A new one is the seq of its first write, so no earlier channel can have it.
local function tagFor(rule, written)
  for tag, tally in pairs(tallies) do
    if tally.rule == rule.name then return tag end
  end
  tallies[written] = { rule = rule.name, bytes = 0, channels = 0, from = tonumber(written) }
  return written
end

-- pack gives back a stream's spare capacity. A copy has none, and has the consumer groups.
local function pack(key)
  redis.call('COPY', key, own .. 'packing', 'REPLACE')
  redis.call('RENAME', own .. 'packing', key)
end

-- Packing a single value costs more than storing it. One that changes often is left loose, while the store holds less than this.
local packingThreshold = math.min(maxMemory > 0 and maxMemory / 8 or math.huge, 32 * 1024 * 1024)

-- addEntries reports whether the stream had to be made.
local function addEntries(key, run, prev)
  local made = false
  for i = 1, #run do
    local m, sender = run[i], run[i].sender
    if sender.deleted or type(redis.pcall('XADD', key, 'NOMKSTREAM', 'MAXLEN', run.rule.keep, m.id,
      'data', m.data, 'from', sender.from, 'via', sender.via, 'skip', sender.skip, 'prev', prev)) ~= 'string' then
      local add = { 'XADD', key, 'MAXLEN', run.rule.keep, m.id, 'data', m.data, 'from', sender.from, 'via', sender.via, 'skip', sender.skip, 'prev', prev }
      if sender.deleted then add[16], add[17] = 'deleted', '1' end
      if type(redis.pcall(unpack(add))) == 'table' then -- a stream from before the clock was set back refuses the ID
        redis.call('UNLINK', key)
        redis.call(unpack(add))
      end
      made = true
    end
    prev = m.digits
  end
  return made
end

-- appendRun returns the channel's new size, and the bytes added. Behind the tag, a size has the stream's
-- length and the period in which its expiry was renewed. Whoever else changes either drops those, or voids the tag.
local function appendRun(channel, run, last, oldText)
  local key, rule, count = stream(channel), run.rule, #run
  if not tallies[rule.tag] then rule.tag = tagFor(rule, run[1].digits) end
  local tag, oldSize, oldOverhead, oldTag, before, period = rule.tag, parseSize(oldText)
  local renewed = last and tag == oldTag and period == rule.period
  before = renewed and tonumber(before) or tonumber(redis.pcall('XLEN', key)) or 0 -- addEntries replaces a key of another type

  local packs = rule.keep == '1' and not (renewed and memory < packingThreshold)
  local prev = last and not last:find('e', 1, true) and last or digits(tonumber(last) or forgottenSeq(rule.ttl)) -- Redis may print an exponent
  if packs then -- only the last is kept, in a block of its own
    redis.pcall('XTRIM', key, 'MAXLEN', '0')
    prev = count > 1 and run[count - 1].digits or prev
  end
  local made = addEntries(key, packs and { run[count], rule = rule } or run, prev)

  local length = math.min(before + count, tonumber(rule.keep))
  if made or not renewed then
    redis.call('ZADD', deadlines, digits(rule.deadline), channel)
    redis.call('XTRIM', key, 'MINID', streamID(now - rule.ttl))
    redis.call('PEXPIRE', key, digits(math.ceil((rule.deadline - now) / 1000)))
    length = redis.call('XLEN', key)
  end

  -- Trimmed messages are taken to have been of average size, which spares reading them.
  local added, new = 0, math.min(length, count)
  for i = 1, count do added = added + #run[i].data + #run[i].sender.from + #channel + messageOverhead end
  local size = math.max(1, math.ceil(added * new / count + oldSize * (length - new) / math.max(before, 1)))
  local fresh = packs or before == 0 and length == count
  local intact = oldOverhead == packed and length == before + count
  local overhead = size < block and (fresh or intact) and packed or loose
  if fresh and overhead == packed then pack(key) end
  if renewed and size == oldSize and overhead == oldOverhead and length == before then return nil, added end
  account(tag, size + overhead, 1)
  account(oldTag, -oldSize - oldOverhead, last and -1 or 0)
  return string.format('%d %d %s %d %s', size, overhead, tag, length, rule.period), added
end

-- append stores a batch, and calls started with the index of each run that has begun its channel.
local function append(batch, started)
  local channels, runs = batch.channels, batch.runs
  if #runs == 0 then return end
  loadTallies()
  local oldSizes = redis.call('HMGET', sizes, unpack(channels))
  -- The index comes first, so that a failure further on shows as a hole.
  local tops = {}
  for i, run in ipairs(runs) do
    tops[2 * i - 1], tops[2 * i] = run[#run].digits, channels[i]
    if not lastIn(batch, channels[i]) then
      if started then started(run.index) end
      redis.call('ZADD', names, '0', channels[i])
      redis.call('ZADD', deadlines, digits(run.rule.deadline), channels[i])
    end
  end
  redis.call('ZADD', ages, unpack(tops))
  saveAll = saveAll or memory == 0

  local newSizes, bytes = {}, 0
  for i, run in ipairs(runs) do
    local size, added = appendRun(channels[i], run, batch.lasts[channels[i]], oldSizes[i])
    if size then newSizes[#newSizes + 1], newSizes[#newSizes + 2] = channels[i], size end
    bytes = bytes + added
  end
  if #newSizes > 0 then redis.call('HSET', sizes, unpack(newSizes)) end
  -- A channel counts for over 1 KB, so even a search through them all ends before the store has grown by an eighth.
  evict(64 * #runs, 64 * #runs + bytes / 128)
end

