-- Returns a channel's entries.
local entries, living = {}, {}
for _, value in ipairs(redis.call('HVALS', room(take()))) do
  local link, entry = split(value)
  if link and living[link] == nil then living[link] = alive(link) end
  if living[link] then entries[#entries + 1] = entry end
end
return entries
