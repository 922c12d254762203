-- Takes or renews the sender's lease. The sender counts out the entries of nodes that are gone, and ends the graces that are over.
-- Returns the epoch of the counts, how many events the caller has to send, and whether there is more to do.
local server, lost, grace, lease = take(), take() == 'true', takeNumber(), takeNumber()
local steps = 512

writeEvenIfFull()
if not alive(node) then return redis.error_reply(lapsed) end
openCounts()
local epoch, lastServer, sender, leaseEnd, wasMixed = unpack(redis.call('HMGET', state, 'epoch', 'server', 'sender', 'lease', 'mixed'))
if server ~= '' then redis.call('HSET', state, 'server', server) end
if lost or server ~= '' and lastServer and server ~= lastServer then addEvent('gap') end

local function gone(owner) return not alive(owner) and (leaseOf(owner) or not connected(owner)) end -- a lease may have been evicted
if sender and sender ~= node and tonumber(leaseEnd) > now and not gone(sender) then return { tonumber(epoch), 0, 0 } end
redis.call('HSET', state, 'sender', node, 'lease', digits(now + lease))

-- After an eviction, entries are listed but not counted until their nodes have written them again or are gone.
if (tonumber(redis.call('HGET', state, 'evicted')) or now) < now - lease then
  redis.call('HDEL', state, 'evicted')
  addEvent('gap')
end

local function countOut(owner)
  local cursor = '0'
  repeat
    local page = redis.call('HSCAN', countedKey(owner), cursor, 'COUNT', '128')
    for i = 1, #page[2], 2 do
      if page[2][i] ~= '' then depart(owner, page[2][i]) end
    end
    cursor, steps = page[1], steps - #page[2] / 2
  until cursor == '0' or steps <= 0
  if cursor == '0' then
    redis.call('UNLINK', countedKey(owner))
    redis.call('ZREM', counters, owner)
  end
end
for _, owner in ipairs(redis.call('ZRANGE', counters, '0', '-1')) do
  if steps > 0 and gone(owner) then countOut(owner) end
end

-- A node of the first release, or one with no webhook in its rules, holds entries that are not counted.
-- Their users have not left, and a gap follows the last such node.
local silent = {}
for _, owner in ipairs(redis.call('ZRANGE', nodes, '(' .. digits(now), '+inf', 'BYSCORE')) do
  local rules = redis.call('HGET', meta, 'rules:' .. owner)
  if rules and not rules:find('"Webhook":true', 1, true) and redis.call('EXISTS', entriesKey(owner)) == 1 then silent[owner] = true end
end
if next(silent) then
  redis.call('HSET', state, 'mixed', '1')
elseif wasMixed then
  redis.call('HDEL', state, 'mixed')
  addEvent('gap')
end

local uncounted = {} -- sets of users, by channel
local function isOnSilentNode(channel, user)
  if not uncounted[channel] then
    uncounted[channel] = {}
    local fields = redis.call('HGETALL', presenceKey(channel))
    for i = 2, #fields, 2 do
      local owner, entry = split(fields[i])
      if silent[owner] then uncounted[channel][cjson.decode(entry).user or ''] = true end
    end
    steps = steps - #fields / 16
  end
  return uncounted[channel][user]
end

for _, member in ipairs(redis.call('ZRANGE', away, '-inf', digits(now - grace), 'BYSCORE', 'LIMIT', '0', '512')) do
  if steps <= 0 then break end
  steps = steps - 1
  if next(silent) and isOnSilentNode(parseRef(member)) then
    redis.call('ZADD', away, digits(now + lease), member)
  else
    redis.call('ZREM', away, member)
    addLeft(member)
  end
end
return { tonumber(epoch), redis.call('XLEN', outbox), steps <= 0 and 1 or 0 }
