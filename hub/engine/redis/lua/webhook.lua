-- Decides who has joined and left. Only nodes that announce touch these keys, and the counts do not depend on who removes a
-- dead node's entries, since a node of the first release may. A member is a channel and a user, written as entryRef does.
local batchSize, maxEvents, maxAway = takeNumber(), takeNumber(), takeNumber()

local state = own .. 'webhook' -- hash: the epoch of the counts, the server, the sender's lease, and reasons for a later gap
local members = state .. ':members' -- hash: how many entries each has, which is 0 while away
local away = state .. ':away' -- sorted set: members, by when their last entry went
local counters = state .. ':nodes' -- sorted set: the connections that have a countedKey
local outbox = state .. ':events' -- stream
local function countedKey(owner) return state .. ':entries:' .. owner end -- hash: the member of each entry

local endsInGap = false -- one that this script has added or relies on

local function addEvent(kind, member)
  local length = redis.call('XLEN', outbox)
  if length >= maxEvents then kind, member = 'gap', nil end
  if kind == 'gap' then -- one beyond the first batch has not been sent yet, and so stands for this one too
    endsInGap = endsInGap or length > batchSize and redis.call('XREVRANGE', outbox, '+', '-', 'COUNT', '1')[1][2][2] == 'gap'
    if endsInGap then return end
  end
  local channel, user = parseRef(member or '0 ')
  redis.call('XADD', outbox, '*', 'type', kind, 'channel', channel, 'user', user, 'node', node)
  endsInGap = kind == 'gap'
end

-- openCounts begins a new epoch if any key is missing, upon which every node writes its entries again.
-- No key is ever empty, for which some hold the name '', so a missing one has been lost.
local function openCounts()
  local keys = { state, members, away, counters }
  for _, owner in ipairs(redis.call('ZRANGE', counters, '0', '-1')) do keys[#keys + 1] = countedKey(owner) end
  local found = redis.call('EXISTS', outbox, unpack(keys))
  if found <= #keys then
    redis.call('UNLINK', unpack(keys))
    redis.call('HSET', state, 'epoch', digits(now))
    if found > 0 then redis.call('HSET', state, 'evicted', digits(now)) end
    redis.call('HSET', members, '', '')
    redis.call('ZADD', away, '+inf', '')
    addEvent('gap')
  end
  if redis.call('ZADD', counters, '0', node) == 1 then
    redis.call('UNLINK', countedKey(node))
    redis.call('HSET', countedKey(node), '', '')
  end
  for _, key in ipairs({ outbox, countedKey(node), unpack(keys) }) do redis.call('PEXPIRE', key, keyTTL) end
end

local function addLeft(member)
  redis.call('HDEL', members, member)
  addEvent('left', member)
end

local function depart(owner, ref, silently)
  local member = redis.call('HGET', countedKey(owner), ref)
  if not member then return end
  redis.call('HDEL', countedKey(owner), ref)
  local count = (redis.call('HGET', members, member) or 1) - 1
  redis.call('HSET', members, member, digits(count))
  if count > 0 then return end
  if silently then
    redis.call('HDEL', members, member)
  elseif redis.call('ZCARD', away) > maxAway then
    addLeft(member)
  else
    redis.call('ZADD', away, digits(now), member)
  end
end

local function arrive(ref, member)
  if redis.call('HGET', countedKey(node), ref) == member then return end
  depart(node, ref) -- as another user
  local count = redis.call('HGET', members, member)
  redis.call('HSET', countedKey(node), ref, member)
  redis.call('HSET', members, member, digits((count or 0) + 1))
  if count then redis.call('ZREM', away, member) else addEvent('joined', member) end
end

-- recount takes '+' and the user of an entry that counts, '-' for one that no longer does, or '!' if its channel no longer announces.
local opened = false
local function recount(channel, id, how)
  if not opened then openCounts() end
  opened = true
  if how:sub(1, 1) == '+' then
    arrive(entryRef(channel, id), entryRef(channel, how:sub(2)))
  else
    depart(node, entryRef(channel, id), how == '!')
  end
end

