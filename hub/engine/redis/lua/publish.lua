-- Publishes and stores messages of one kept channel, as one step. Returns 1 if the channel had none.
-- With a keep of 0, the one message is a deletion.
local envelopeStart, channelInRedis, channel, rule, keep, ttl = take(), take(), take(), take(), take(), takeNumber()

local deleted = keep == '0' or nil

local messages = {}
while more() do
  messages[#messages + 1] = { seq = nextSeq(), data = take(), from = take(), via = take(), skip = take(), deleted = deleted }
end
redis.call('HSET', meta, 'seq', digits(seq)) -- a full Redis stops here, with nothing sent

local function unlessEmpty(text) return text ~= '' and text or nil end
for _, m in ipairs(messages) do
  local header = cjson.encode {
    epoch = epoch, seq = digits(m.seq), from = unlessEmpty(m.from), skip = unlessEmpty(m.skip), anonymous = m.via == 'anonymous' or nil,
    deleted = deleted,
  }
  -- Inside a script, each version of Redis words the ACL's refusal differently.
  local reply = redis.pcall('PUBLISH', channelInRedis, envelopeStart .. header .. '\n' .. m.data)
  if type(reply) == 'table' then return redis.error_reply('NOPERM ' .. reply.err) end
end
published = published + #messages
if deleted then redis.call('UNLINK', late(channel)) end
local started = append(channel, rule, deleted and '1' or keep, ttl, messages)
save()
return started and 1 or 0
