-- Begins the reply of a script that reads replays with what decides whether a cursor is valid.
local validFrom = math.max(resetSeq, unstoredBefore(take()))
local length, bytes = takeNumber(), takeNumber() -- of a page

local reply = newReply()
reply[3], reply[4] = digits(validFrom), ''

-- addRules adds every set of rules that a node has had since a seq, and when it was retired, unless it is in use.
local function addRules(after)
  local fields, inUse, retired = redis.call('HGETALL', meta), {}, {}
  for i = 1, #fields, 2 do
    local kind, detail = fields[i]:match('^(%a+):(.*)')
    if kind == 'rules' then inUse[fields[i + 1]] = '' end
    if kind == 'retired' and tonumber(fields[i + 1]) > after then retired[detail] = fields[i + 1] end
  end
  for _, sets in ipairs { inUse, retired } do
    for rules, last in pairs(sets) do reply[#reply + 1], reply[#reply + 2] = rules, last end
  end
  reply[4] = digits(#reply - 4)
end

-- addLastSeq returns it too.
local function addLastSeq(channel, ttl)
  local last = lastSeq(channel) or forgottenSeq(ttl)
  reply[#reply + 1] = digits(last)
  return last
end

