-- Begins every script. A script reads its arguments in order, each part taking its own.
local taken = 0
local function take()
  taken = taken + 1
  return ARGV[taken]
end
local function takeNumber() return tonumber(take()) end
local function more() return taken < #ARGV end

local own = take() -- begins each of Sluice's keys and channels
local node = take() -- the id of the caller's connection

local inCluster = #KEYS > 0 -- see declaredKeys in namespace.go

local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2] -- all times are microseconds, except those that go to PEXPIRE

-- Lua would print a large number with an exponent.
local function digits(n) return string.format('%.0f', n) end

-- A full Redis refuses a script's first write if that could take memory, and none after it.
-- This one cannot, so the scripts that keep a node connected and free memory go on working.
local function writeEvenIfFull() redis.call('UNLINK', own .. 'nothing') end

-- canWrite is for scripts that have something to do even while Redis refuses all writes.
local function canWrite() return type(redis.pcall('UNLINK', own .. 'nothing')) ~= 'table' end

local meta = own .. 'kept' -- hash: the counters of the kept messages

-- Scripts count what they publish, so that what remains of Redis's own count is what others have published.
-- Where that fails, their messages pass for someone else's, which errs on the safe side.
local function announce(channel, text)
  redis.call('PUBLISH', channel, text)
  redis.pcall('HSET', meta, 'published', digits((redis.call('HGET', meta, 'published') or 0) + 1))
end

local nodes = own .. 'nodes' -- sorted set: connection id, by the end of its lease
local function leaseOf(owner) return tonumber(redis.call('ZSCORE', nodes, owner)) end
local function alive(owner) return (leaseOf(owner) or 0) > now end
local function connected(owner) return redis.call('PUBSUB', 'NUMSUB', own .. 'node:' .. owner)[2] > 0 end

