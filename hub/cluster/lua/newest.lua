-- Returns the floor, and the newest entry of each channel, for as many as fit.
local bytes, reply = takeNumber(), answer()
reply[3] = digits(floor)
while more() and bytes > 0 do
  bytes = bytes - addEntry(reply, newest(take()))
end
return reply
