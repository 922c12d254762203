-- Returns resetSeq, the seq before which a message may have gone unstored, and whether the first channel is too large
-- to read in one command. Then, for as many as fit in a page, each one's length and whether it has late messages.
-- The last messages may be larger than the average, so the channels' whole sizes are bounded too.
local count, bytes, wholeBytes, reply = takeNumber(), takeNumber(), takeNumber(), newReply()
reply[3], reply[4], reply[5] = digits(resetSeq), digits(unstoredBefore(take())), 'false'
while more() and reply[5] == 'false' do
  local channel = take()
  local length, size = redis.call('XLEN', stream(channel)), tonumber((redis.call('HGET', sizes, channel) or '0'):match('%d+'))
  bytes, wholeBytes = bytes - size * math.min(count / math.max(length, 1), 1), wholeBytes - size
  if bytes < 0 or wholeBytes < 0 then
    if #reply > 5 then break end
    reply[5] = 'true'
  end
  reply[#reply + 1] = digits(length)
  reply[#reply + 1] = digits(redis.call('EXISTS', late(channel)))
end
return reply
