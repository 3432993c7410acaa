-- Adds a reply to the cache's index, and returns the oldest replies, which the gateway must delete
-- to keep the cache within its size. They may be on other nodes. Redis's own eviction would not
-- do: the same server may hold sessions and budgets.
local expiries, sizes, evicted = KEYS[1], KEYS[2], {}
local entry, size, ttl_ms, capacity = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4])

local function remove(key)
  redis.call('HINCRBY', sizes, 'total', 0 - (redis.call('HGET', sizes, key) or 0))
  redis.call('HDEL', sizes, key)
  redis.call('ZREM', expiries, key)
end

local time = redis.call('TIME')
local now_ms = time[1] * 1000 + time[2] / 1000
remove(entry)
-- A few at a time keeps the script short, and still outpaces new entries.
for _, expired in ipairs(redis.call('ZRANGEBYSCORE', expiries, 0, now_ms, 'LIMIT', 0, 16)) do
  remove(expired)
end
while tonumber(redis.call('HGET', sizes, 'total')) + size > capacity do
  local oldest = redis.call('ZRANGE', expiries, 0, 0)[1]
  if not oldest then
    redis.call('DEL', sizes)
    break
  end
  remove(oldest)
  table.insert(evicted, oldest)
end

redis.call('ZADD', expiries, now_ms + ttl_ms, entry)
redis.call('HSET', sizes, entry, size)
redis.call('HINCRBY', sizes, 'total', size)
for _, index in ipairs({ expiries, sizes }) do
  if redis.call('PTTL', index) < tonumber(ttl_ms) then
    redis.call('PEXPIRE', index, ttl_ms)
  end
end
return evicted
