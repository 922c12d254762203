-- publishCount returns a text that changes with each PUBLISH, on any channel, that Sluice's scripts did not make.
-- On a Redis that does not count its commands it changes all the time.
local function publishCount()
  local stats = redis.pcall('INFO', 'commandstats')
  if type(stats) ~= 'string' or not stats:find('cmdstat_time:', 1, true) then return server .. '@' .. digits(now) end
  local others = (stats:match('cmdstat_publish:calls=(%d+)') or 0) - (redis.call('HGET', meta, 'published') or 0)
  if inCluster then -- a PUBLISH to another of its nodes is no command here
    local bus = redis.pcall('CLUSTER', 'INFO')
    if type(bus) ~= 'string' or not bus:find('cluster_stats_messages_received:', 1, true) then return server .. '@' .. digits(now) end
    others = others + (bus:match('cluster_stats_messages_publish_received:(%d+)') or 0)
  end
  return server .. ':' .. digits(others)
end

-- unstoredBefore returns the seq before which a message may have gone unstored.
local function unstoredBefore(allStored)
  local marks = redis.call('HMGET', meta, 'unheard', 'tally')
  if epoch == '0' or allStored ~= 'true' and marks[2] ~= publishCount() then return seq + 1 end
  return tonumber(marks[1]) or 0
end

