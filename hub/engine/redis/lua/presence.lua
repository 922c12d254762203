-- Presence. An entry counts while the lease of the connection that wrote it runs.
local keyTTL = '600000' -- of the keys; nodes write their entries again well within it

-- A channel's entries are a hash from id to the owning connection, a space and the entry. Its changes go to the channel of the same name.
local function presenceKey(channel) return own .. 'presence:' .. channel end
local function split(value) return (value or ''):match('^(%S+) (.*)') end

-- An entry is a JSON object. In the hash it begins with the time of its last change, unless its node notes none.
local function stamp(entry, at) return '{"at":' .. at .. ',' .. entry:sub(2) end
local function unstamp(stored)
  local at, tail = (stored or ''):match('^{"at":(%d+),(.*)')
  return at and '{' .. tail or stored, at
end

-- Each connection has a set of its entries, by which others remove them once it is gone.
local function entriesKey(owner) return own .. 'roster:' .. owner end
local function entryRef(channel, id) return #channel .. ' ' .. channel .. id end
local function parseRef(ref)
  local length, tail = split(ref)
  return tail:sub(1, length), tail:sub(length + 1)
end

local function remove(owner, channel, id)
  redis.call('SREM', entriesKey(owner), entryRef(channel, id))
  local holder = split(redis.call('HGET', presenceKey(channel), id))
  if holder == owner or not holder then -- watchers still have an entry that Redis has evicted
    redis.call('HDEL', presenceKey(channel), id)
    announce(presenceKey(channel), '-' .. id)
  end
end

local lapsed = 'LAPSED the lease has run out'

