-- The kept messages: a stream for each channel, and an index of them.
--
-- One counter, seq, numbers the messages of all channels. It is Redis's clock, but never falls.
-- Each entry's prev is the seq of the message before it or, where the index did not know
-- the channel, forgottenSeq: the highest that any forgotten message of it can have had.
local server, joined, keyTTL, maxChannels, maxMemory = take(), take() == 'true', takeNumber(), takeNumber(), takeNumber()

local names = meta .. ':names' -- sorted set: channel, by name
local ages = meta .. ':ages' -- sorted set: channel, by its last seq
local deadlines = meta .. ':deadlines' -- sorted set: channel, by its expiry
local sizes = meta .. ':sizes' -- hash: channel to the bytes of its messages, its overhead, its tag and what append.lua adds, with spaces between
local plainCounts = meta .. ':heard' -- hash: channel to a mark, a space and how many plain messages since it are stored
local function stream(channel) return own .. 'stream:' .. channel end
local function late(channel) return own .. 'late:' .. channel end -- sorted set: see plain.lua

local saved = redis.call('HMGET', meta, 'epoch', 'server', 'seq', 'floor', 'expired', 'dropped', 'memory', 'published', 'tallies')
local epoch, epochServer = saved[1], saved[2]
local seq = math.max(tonumber(saved[3]) or 0, now)
local resetSeq = tonumber(saved[4]) or 0 -- when the store was last reset: no earlier cursor is valid
local expired = tonumber(saved[5]) or 0 -- the last seq of any channel that has expired
local evicted = tonumber(saved[6]) or 0 -- and of any that was evicted for a limit
local memory = tonumber(saved[7]) or 0
local published = tonumber(saved[8]) or 0 -- see announce, which no save may follow
local saveAll = false -- also what a publish never changes, and the TTLs of the store's own keys, which may be new

-- A tally is what the channels with one tag hold: their rule, bytes and number, and a seq that none is older than.
-- Channels with no tag, or one that has no tally, share the tally of the tag ''.
--
-- Nodes of the first release change channels and leave the tallies alone. They also save 'dropped' without
-- the plus sign that it is given here, which shows that the tallies must start again.
local packedTallies = (saved[6] or ''):sub(1, 1) == '+' and saved[9] or ''
local tallies -- by tag, once a script has needed them
local talliesChanged = false

local function resetTallies()
  local channels = redis.call('ZCARD', ages)
  talliesChanged = true
  tallies = { [''] = channels > 0 and { bytes = memory, channels = channels, from = 0 } or nil }
end

-- loadTallies comes before any change to a channel.
local function loadTallies()
  if tallies then return end
  if packedTallies == '' then resetTallies() else tallies = cmsgpack.unpack(packedTallies) end
end

local function save()
  redis.call('HSET', meta, 'seq', digits(seq), 'dropped', '+' .. digits(evicted), 'memory', digits(memory), 'published', digits(published),
    'tallies', talliesChanged and cmsgpack.pack(tallies) or packedTallies)
  if saveAll then
    redis.call('HSET', meta, 'epoch', epoch, 'server', epochServer, 'floor', digits(resetSeq), 'expired', digits(expired))
    for _, key in ipairs { meta, names, ages, deadlines, sizes } do
      if redis.call('PTTL', key) < keyTTL then redis.call('PEXPIRE', key, digits(keyTTL)) end
    end
  end
end

local function nextSeq()
  seq = seq + 1
  return seq
end

-- A new epoch invalidates all cursors. Without all of the index, as after a flush or an eviction, nothing is known
-- of what was lost. A server that has restarted or been promoted may lack the last writes.
local indexLost = not epoch or redis.call('EXISTS', names, ages, deadlines, sizes) ~= (memory > 0 and 4 or 0)
if indexLost or not joined and epochServer ~= server then
  resetSeq, epoch = nextSeq(), '0' -- which gives no cursors, for as long as a new one cannot be saved
  if canWrite() then
    if indexLost then
      redis.call('UNLINK', names, ages, deadlines, sizes)
      memory, packedTallies = 0, ''
    end
    epoch, epochServer, saveAll = digits(tonumber(redis.sha1hex(server .. node .. digits(resetSeq)):sub(1, 13), 16) + 1), server, true
    redis.call('HSET', meta, 'unheard', digits(resetSeq))
    save()
  end
end

-- A stream ID is the seq as milliseconds and a remainder, so it reads like one of Redis's own.
local function streamID(n)
  local text = string.format('%04.0f', math.max(n, 0))
  return text:sub(1, -4) .. '-' .. tonumber(text:sub(-3))
end

-- describe returns an entry's seq, prev, data, from, via and skip. The seq is empty unless Sluice wrote it.
-- A deletion has one more field, which hides it from the first release, and here it has a minus before its via.
local function describe(entry)
  local fields = entry and entry[2]
  local deleted = fields and fields[11] == 'deleted'
  if not fields or #fields ~= (deleted and 12 or 10) or fields[9] ~= 'prev' then return '', '', '', '', '', '' end
  local whole, part = entry[1]:match('(%d+)-(%d+)')
  return whole .. ('00' .. part):sub(-3), fields[10], fields[2], fields[4], deleted and '-' .. fields[6] or fields[6], fields[8]
end

local function newest(channel) return describe(redis.call('XREVRANGE', stream(channel), '+', '-', 'COUNT', '1')[1]) end

-- newReply begins the reply of a script that reads.
local function newReply() return { epoch, digits(seq) } end

-- addEntry returns the size of the payload that it has added to a reply.
local function addEntry(reply, entrySeq, prev, data, from, via, skip)
  local n = #reply
  reply[n + 1], reply[n + 2], reply[n + 3], reply[n + 4], reply[n + 5], reply[n + 6] = entrySeq, prev, data, from, via, skip
  return #data
end

local function lastSeq(channel) return tonumber(redis.call('ZSCORE', ages, channel)) end

-- What has expired is at least ttl old, whatever channels with a shorter one have done to that counter.
local function forgottenSeq(ttl) return math.max(evicted, math.min(expired, seq - ttl)) end

-- Redis keeps a stream in blocks. It sets a whole one aside at the first entry, and frees none until all of its
-- entries are trimmed. A packed stream has neither spare capacity nor trimmed entries, and a loose one may have both.
local block, messageOverhead = 4096, 160
local packed = 1024 -- overhead: the stream itself, and its part of the index
local loose = packed + block

local function parseSize(text)
  local bytes, overhead, tag, length, period = (text or ''):match('(%d+) (%d+) ?(%d*) ?(%d*) ?(%d*)')
  return tonumber(bytes) or 0, tonumber(overhead) or 0, tallies[tag] and tag or '', length, period
end

local function sizeOf(channel) return parseSize(redis.call('HGET', sizes, channel)) end

local function setSize(channel, bytes, overhead, tag)
  redis.call('HSET', sizes, channel, digits(bytes) .. ' ' .. overhead .. ' ' .. tag)
end

-- account adds to what is held under a tag, and in all.
local function account(tag, bytes, channels)
  memory, talliesChanged = memory + bytes, true
  local tally = tallies[tag]
  if not tally then return end
  tally.bytes, tally.channels = tally.bytes + bytes, tally.channels + channels
  if tally.channels <= 0 then tallies[tag] = nil end
end

-- forget removes a channel, and returns its last seq.
local function forget(channel)
  local last = lastSeq(channel) or seq
  loadTallies()
  local bytes, overhead, tag = sizeOf(channel)
  account(tag, -bytes - overhead, -1)
  redis.call('UNLINK', stream(channel), late(channel))
  redis.call('HDEL', sizes, channel)
  for _, index in ipairs { names, ages, deadlines } do redis.call('ZREM', index, channel) end
  return last
end

-- fullest returns the tag that holds most 'bytes' or 'channels'.
local function fullest(measure)
  local best, most
  for tag, tally in pairs(tallies) do
    if not most or tally[measure] > most[measure] or tally[measure] == most[measure] and tally.from < most.from then
      best, most = tag, tally
    end
  end
  return best
end

-- oldest returns the channel with a tag that was written longest ago, if it finds it in so many looks, and
-- the looks that are left. It goes on where it last stopped, so it passes each write of another rule once.
local function oldest(tag, looks)
  local tally, length = tallies[tag], 1
  talliesChanged = true
  while looks > 0 do
    local page = tally and redis.call('ZRANGE', ages, digits(tally.from), '+inf', 'BYSCORE', 'LIMIT', '0', digits(length)) or {}
    if #page == 0 then -- the tallies are wrong, as after a script that failed halfway
      resetTallies()
      return nil, 0
    end
    for i, size in ipairs(redis.call('HMGET', sizes, unpack(page))) do
      if select(3, parseSize(size)) == tag then
        tally.from = lastSeq(page[i])
        return page[i], looks - #page
      end
    end
    tally.from, looks, length = lastSeq(page[#page]) + 1, looks - #page, math.min(2 * length, 64)
  end
  return nil, 0
end

-- evict makes room within the rule that holds most, and returns true if its steps or its looks ran out.
local function evict(steps, looks)
  for _ = 1, steps do
    local tooMany = maxChannels > 0 and redis.call('ZCARD', ages) > maxChannels
    if not tooMany and not (maxMemory > 0 and memory > maxMemory) then return false end
    loadTallies()
    local channel
    channel, looks = oldest(fullest(tooMany and 'channels' or 'bytes'), looks)
    if not channel then return true end
    local length = tonumber(redis.pcall('XLEN', stream(channel))) or 0 -- a key of another type goes whole
    if tooMany or length < 2 then
      evicted = math.max(evicted, forget(channel))
    else
      local share = redis.call('XTRIM', stream(channel), 'MAXLEN', digits(math.floor(length / 2))) / length
      local bytes, overhead, tag = sizeOf(channel)
      local freed = math.floor(bytes * share)
      setSize(channel, bytes - freed, loose, tag)
      account(tag, loose - overhead - freed, 0)
    end
  end
  return true
end

