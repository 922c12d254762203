-- Returns a digest of the links on which the Cluster's other nodes send to this one, or '' if Redis will not list them.
-- Plain messages may have been lost before a change, so it counts as a time with no keeper.
local links, peers = redis.pcall('CLUSTER', 'LINKS'), redis.pcall('CLUSTER', 'NODES')
if links.err or type(peers) ~= 'string' then return '' end

-- The link from a node that is frozen or cut off stays open.
local answers, inbound = {}, {}
for id, flags in peers:gmatch('(%x+) %S+ (%S+)[^\n]*') do answers[id] = not flags:find(',fail', 1, true) end
for _, fields in ipairs(links) do
  local link = {}
  for i = 1, #fields, 2 do link[fields[i]] = fields[i + 1] end
  if link.direction == 'from' and answers[link.node] then inbound[#inbound + 1] = link.node .. digits(link['create-time']) end
end
table.sort(inbound)

local digest, last = redis.sha1hex(table.concat(inbound)), redis.call('HGET', meta, 'links')
if digest ~= last and canWrite() then
  redis.call('HSET', meta, 'links', digest)
  if last then redis.call('HSET', meta, 'unheard', digits(nextSeq()), 'seq', digits(seq)) end
end
return digest
