-- Begins every script. A script reads its arguments in order, each part taking its own.
local taken = 0
local function take()
  taken = taken + 1
  return ARGV[taken]
end
local function takeNumber() return tonumber(take()) end
local function more() return taken < #ARGV end

local own = take() -- begins each of Sluice's keys and channels
local node = take() -- the caller's link

local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2] -- all times are microseconds, save those that go to PEXPIRE

-- Lua would print a large number with an exponent.
local function digits(n) return string.format('%.0f', n) end

-- A full Redis refuses a script's first write if that could take memory, and none after it.
-- This one cannot, so the scripts that keep a node connected and free memory go on working.
local function writeEvenIfFull() redis.call('UNLINK', own .. 'nothing') end

local nodes = own .. 'nodes' -- sorted set: link, by the end of its lease
local function alive(link) return (tonumber(redis.call('ZSCORE', nodes, link)) or 0) > now end

-- The keeper is the node that stores plain values. Its lease is void once its connection has gone.
local function keeper()
  local link = redis.call('GET', own .. 'keeper')
  return link and redis.call('PUBSUB', 'NUMSUB', own .. 'node:' .. link)[2] > 0 and link
end

-- The kept messages: a stream for each channel, and an index of them.
--
-- One counter, seq, numbers the messages of all channels. It is Redis's clock, but never falls.
-- Each entry's prev is the seq of the message before it or, where the index did not know
-- the channel, the horizon: the latest that any forgotten message of it can have been.
local server, life, maxChannels, maxMemory = take(), takeNumber(), takeNumber(), takeNumber()

local meta = own .. 'kept'
local names = meta .. ':names' -- sorted set: channel, by name
local ages = meta .. ':ages' -- sorted set: channel, by its last seq
local deadlines = meta .. ':deadlines' -- sorted set: channel, by its expiry
local sizes = meta .. ':sizes' -- hash: channel to the bytes of its messages, a space and its overhead
local function stream(channel) return own .. 'stream:' .. channel end

local saved = redis.call('HMGET', meta, 'epoch', 'server', 'seq', 'floor', 'expired', 'dropped', 'memory')
local epoch, epochServer = saved[1], saved[2]
local seq = math.max(tonumber(saved[3]) or 0, now)
local floor = tonumber(saved[4]) or 0 -- no earlier cursor is good
local expired = tonumber(saved[5]) or 0 -- the last seq of any channel that has expired
local dropped = tonumber(saved[6]) or 0 -- and of any that had to make room
local memory = tonumber(saved[7]) or 0
local renew = false -- some of the store's own keys may be new

local function save()
  redis.call('HSET', meta, 'epoch', epoch, 'server', epochServer, 'seq', digits(seq), 'floor', digits(floor),
    'expired', digits(expired), 'dropped', digits(dropped), 'memory', digits(memory))
  if renew then
    for _, key in ipairs { meta, names, ages, deadlines, sizes } do
      if redis.call('PTTL', key) < life then redis.call('PEXPIRE', key, digits(life)) end
    end
  end
end

local function tick()
  seq = seq + 1
  return seq
end

-- A new epoch ends all cursors.
local function newEpoch()
  floor, epochServer, renew = tick(), server, true
  epoch = digits(tonumber(redis.sha1hex(server .. node .. digits(floor)):sub(1, 13), 16) + 1)
  save()
end

-- Without all of the index, as after a flush or an eviction, nothing is known of what was lost.
if not epoch or redis.call('EXISTS', names, ages, deadlines, sizes) ~= (memory > 0 and 4 or 0) then
  redis.call('UNLINK', names, ages, deadlines, sizes)
  memory = 0
  newEpoch()
end

-- A stream ID is the seq as milliseconds and a remainder, so it reads like one of Redis's own.
local function streamID(n)
  local text = string.format('%04.0f', math.max(n, 0))
  return text:sub(1, -4) .. '-' .. tonumber(text:sub(-3))
end

-- describe returns an entry's seq, prev, data, from, via and skip. The seq is empty unless Sluice wrote it.
local function describe(entry)
  local fields = entry and entry[2]
  if not fields or #fields ~= 10 or fields[9] ~= 'prev' then return '', '', '', '', '', '' end
  local whole, part = entry[1]:match('(%d+)-(%d+)')
  return whole .. ('00' .. part):sub(-3), fields[10], fields[2], fields[4], fields[6], fields[8]
end

local function newest(channel) return describe(redis.call('XREVRANGE', stream(channel), '+', '-', 'COUNT', '1')[1]) end

-- answer begins the reply of a script that reads.
local function answer() return { epoch, digits(seq) } end

-- addEntry returns the size of the payload that it has added to a reply.
local function addEntry(reply, entrySeq, prev, data, from, via, skip)
  local n = #reply
  reply[n + 1], reply[n + 2], reply[n + 3], reply[n + 4], reply[n + 5], reply[n + 6] = entrySeq, prev, data, from, via, skip
  return #data
end

local function lastSeq(channel) return tonumber(redis.call('ZSCORE', ages, channel)) end

-- What has expired is at least ttl old, whatever channels with a shorter one have done to the mark.
local function horizon(ttl) return math.max(dropped, math.min(expired, seq - ttl)) end

-- Redis keeps a stream in blocks. It sets a whole one aside at the first entry, and frees none until all of its
-- entries are trimmed. A packed stream has neither spare room nor trimmed entries, and a loose one may have both.
local block, messageOverhead = 4096, 160
local packed = 1024 -- overhead: the stream itself, and its place in the index
local loose = packed + block

local function sizeOf(channel)
  local bytes, overhead = (redis.call('HGET', sizes, channel) or ''):match('(%d+) (%d+)')
  return tonumber(bytes) or 0, tonumber(overhead) or 0
end

-- pack gives back a stream's spare room. A copy has none, and has the consumer groups.
local function pack(key)
  redis.call('COPY', key, own .. 'packing', 'REPLACE')
  redis.call('RENAME', own .. 'packing', key)
end

-- forget removes a channel, and returns its last seq.
local function forget(channel)
  local last = lastSeq(channel) or seq
  local bytes, overhead = sizeOf(channel)
  memory = memory - bytes - overhead
  redis.call('UNLINK', stream(channel))
  redis.call('HDEL', sizes, channel)
  for _, index in ipairs { names, ages, deadlines } do redis.call('ZREM', index, channel) end
  return last
end

-- makeRoom takes from the channels that were written longest ago, and returns true if its steps ran out.
local function makeRoom(steps)
  for _ = 1, steps do
    local tooMany = maxChannels > 0 and redis.call('ZCARD', ages) > maxChannels
    local channel = (tooMany or maxMemory > 0 and memory > maxMemory) and redis.call('ZRANGE', ages, '0', '0')[1]
    if not channel then return false end
    local length = redis.call('XLEN', stream(channel))
    if tooMany or length < 2 then
      dropped = math.max(dropped, forget(channel))
    else
      local share = redis.call('XTRIM', stream(channel), 'MAXLEN', digits(math.floor(length / 2))) / length
      local bytes, overhead = sizeOf(channel)
      local freed = math.floor(bytes * share)
      redis.call('HSET', sizes, channel, digits(bytes - freed) .. ' ' .. loose)
      memory = memory - freed + loose - overhead
    end
  end
  return true
end

-- append stores messages, which have their seq. prev is given only to pass over a plain value.
local function append(channel, keep, ttl, messages, prev)
  local key, last, top = stream(channel), lastSeq(channel), messages[#messages].seq
  prev = prev or last or horizon(ttl)
  -- The index comes first, so that a failure further on shows as a hole.
  redis.call('ZADD', ages, digits(top), channel)
  redis.call('ZADD', deadlines, digits(top + ttl), channel)
  if not last then redis.call('ZADD', names, '0', channel) end
  renew = renew or memory == 0

  local before, added = redis.call('XLEN', key), 0
  for i, m in ipairs(messages) do
    if keep == '1' and i == #messages then redis.call('XTRIM', key, 'MAXLEN', '0') end -- frees the block
    local add = { 'XADD', key, 'MAXLEN', keep, streamID(m.seq), 'data', m.data, 'from', m.from, 'via', m.via, 'skip', m.skip, 'prev', digits(prev) }
    -- A stream from before the clock was set back refuses the ID.
    if type(redis.pcall(unpack(add))) == 'table' then
      redis.call('UNLINK', key)
      redis.call(unpack(add))
    end
    prev, added = m.seq, added + #m.data + #m.from + #channel + messageOverhead
  end
  redis.call('XTRIM', key, 'MINID', streamID(now - ttl))
  redis.call('PEXPIRE', key, digits(math.ceil(ttl / 1000)))

  -- Trimmed messages are taken to have been of average size, which spares reading them.
  local length, oldSize, oldOverhead = redis.call('XLEN', key), sizeOf(channel)
  local new = math.min(length, #messages)
  local size = math.max(1, math.ceil(added * new / #messages + oldSize * (length - new) / math.max(before, 1)))
  local fresh = keep == '1' or before == 0 and length == #messages
  local intact = oldOverhead == packed and length == before + #messages
  local overhead = size < block and (fresh or intact) and packed or loose
  if fresh and overhead == packed then pack(key) end
  redis.call('HSET', sizes, channel, digits(size) .. ' ' .. overhead)
  memory = memory + size + overhead - oldSize - oldOverhead
  makeRoom(64)
end

-- Publishes and stores messages of one kept channel, as one step.
local envelopeStart, published, channel, keep, ttl = take(), take(), take(), take(), takeNumber()

local messages = {}
while more() do
  messages[#messages + 1] = { seq = tick(), data = take(), from = take(), via = take(), skip = take() }
end
redis.call('HSET', meta, 'seq', digits(seq)) -- a full Redis stops here, with nothing sent

local function unlessEmpty(text) return text ~= '' and text or nil end
for _, m in ipairs(messages) do
  local header = cjson.encode {
    epoch = epoch, seq = digits(m.seq), from = unlessEmpty(m.from), skip = unlessEmpty(m.skip), anonymous = m.via == 'anonymous' or nil,
  }
  -- Inside a script, each version of Redis words the ACL's refusal differently.
  local reply = redis.pcall('PUBLISH', published, envelopeStart .. header .. '\n' .. m.data)
  if type(reply) == 'table' then return redis.error_reply('NOPERM ' .. reply.err) end
end
append(channel, keep, ttl, messages)
save()
return 0
