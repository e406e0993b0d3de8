-- Requests that were in flight together count as one strike, and a pause is never shortened.
local left = redis.call('PTTL', KEYS[1])
local strikes = redis.call('INCRBY', KEYS[2], left > 0 and 0 or 1)
redis.call('EXPIRE', KEYS[2], 3600)
local seconds = tonumber(ARGV[1])
if seconds < 0 then seconds = math.min(300, ARGV[2] * 2 ^ math.min(strikes, 20)) * ARGV[3] end
local pause = math.ceil(seconds * 1000)
if pause > math.max(left, 0) then redis.call('SET', KEYS[1], 1, 'PX', pause) end
return math.max(pause, left)
