-- GCRA by Redis's own clock, so that the workers' clocks need not agree.
-- Takes a turn if it comes within ARGV[3] seconds. Returns the wait, and what came of it.
local paused = redis.call('PTTL', KEYS[2])
if paused > 0 then return {paused, 'paused'} end
local interval, slack, longest = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local time = redis.call('TIME')
local now = time[1] + time[2] / 1e6
local due = math.max(tonumber(redis.call('GET', KEYS[1]) or 0), now)
local wait = math.max(0, due - slack - now)
if wait > longest then return {math.ceil(wait * 1000), 'early'} end
if interval > 0 then
    local ttl = math.ceil((due + interval - now) * 1000) + 1
    redis.call('SET', KEYS[1], string.format('%.6f', due + interval), 'PX', ttl)
end
return {math.ceil(wait * 1000), 'taken'}
