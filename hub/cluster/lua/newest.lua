-- Returns the newest entry of each channel, for as many as fit.
local bytes, reply = takeNumber(), answer()
while more() and bytes > 0 do
  bytes = bytes - addEntry(reply, newest(take()))
end
return reply
