-- Publishes and stores messages of kept channels, as one step. Returns for each 1 if its channel had none, 0, or an error.
--
-- A message is its channel and its data. An empty channel stands before what the next messages have in common.
-- With a keep of 0, the one message is a deletion.
local prefix, envelopeStart = take(), take() .. '{"epoch":"' .. epoch .. '","seq":"'
redis.call('HSET', meta, 'seq', digits(seq + #ARGV)) -- a full Redis stops here, with nothing sent

local reply, batch, rule, sender = {}, newBatch()
while more() do
  local channel = take()
  if channel == '' then
    rule, sender = takeRule(), { from = take(), via = take(), skip = take(), headerEnd = take() }
    channel = take()
  end
  local m = newMessage(take(), sender)
  -- Inside a script, each version of Redis words the ACL's refusal differently.
  local receivers = (batch.byChannel[channel] or lastIn(batch, channel) or usable(stream(channel), 'XLEN')) and
    redis.pcall('PUBLISH', prefix .. channel, envelopeStart .. m.digits .. sender.headerEnd .. m.data)
  if not receivers then
    reply[#reply + 1] = redis.error_reply('WRONGTYPE ' .. stream(channel) .. ' is not a stream')
  elseif type(receivers) == 'table' then
    reply[#reply + 1] = redis.error_reply('NOPERM ' .. receivers.err)
  else
    if rule.keep == '0' then
      rule.keep, sender.deleted = '1', true
      redis.call('UNLINK', late(channel))
    end
    published, reply[#reply + 1] = published + 1, 0
    addTo(batch, channel, rule, m, #reply)
  end
end
append(batch, function(index) reply[index] = 1 end)
save()
return reply
