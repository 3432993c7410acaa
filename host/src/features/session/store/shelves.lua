-- Keeps the index of a shelf, and returns the entries whose values the gateway must delete. Room is
-- made at the cost of the caller who holds the most. Redis's own eviction would not do: the same
-- server holds budgets.
-- ARGV: `put`, `renew` or `remove`; the lifetime; the capacity; then each entry with its size.
local expiries, sizes, owners, order, ranks = unpack(KEYS)
local action, seconds, capacity = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local ENTRY_BYTES = 600
local time = redis.call('TIME')
local now = time[1] + time[2] / 1e6

local function owner(entry) return string.match(entry, '^[^:]+') end

local function count(entry, bytes)
  redis.call('HINCRBY', sizes, 'total', bytes)
  if tonumber(redis.call('ZINCRBY', owners, bytes, owner(entry))) <= 0 then
    redis.call('ZREM', owners, owner(entry))
  end
end

local function unrank(entry)
  redis.call('ZREM', order, redis.call('HGET', ranks, entry) or '')
end

local function remove(entry)
  local bytes = redis.call('HGET', sizes, entry)
  if bytes then count(entry, 0 - bytes) end
  unrank(entry)
  redis.call('HDEL', ranks, entry)
  redis.call('HDEL', sizes, entry)
  redis.call('ZREM', expiries, entry)
end

-- `order` is sorted as text: by owner, and then by the time of the last use.
local function renew(entry, position)
  local rank = string.format('%s:%.0f:%04d:%s', owner(entry), now * 1e6, position, entry)
  unrank(entry)
  redis.call('HSET', ranks, entry, rank)
  redis.call('ZADD', order, 0, rank)
  redis.call('ZADD', expiries, now + seconds, entry)
end

local function expired(most)
  return redis.call('ZRANGEBYSCORE', expiries, 0, now, 'LIMIT', 0, most)
end

local function oldest_of_largest()
  local largest = redis.call('ZREVRANGE', owners, 0, 0)[1] or ''
  local rank = redis.call('ZRANGEBYLEX', order, '[' .. largest .. ':', '+', 'LIMIT', 0, 1)[1]
  local entry = rank and string.match(rank, '^[^:]+:%d+:%d+:(.*)')
  -- If Redis has evicted a part of the index, `remove` could not find this rank.
  if rank then redis.call('ZREM', order, rank) end
  return entry
end

for position = 4, #ARGV, 2 do
  local entry, bytes = ARGV[position], ARGV[position + 1] + ENTRY_BYTES
  if action ~= 'renew' then remove(entry) end
  if action == 'put' then
    -- A few at a time keeps the script short, and still outpaces new entries.
    for _, old in ipairs(expired(16)) do remove(old) end
    redis.call('HSET', sizes, entry, bytes)
    count(entry, bytes)
  end
  if redis.call('HEXISTS', sizes, entry) == 1 then renew(entry, position) end
end

local evicted = {}
while action == 'put' and tonumber(redis.call('HGET', sizes, 'total')) > capacity do
  local victim = expired(1)[1] or oldest_of_largest() or redis.call('ZRANGE', expiries, 0, 0)[1]
  if not victim then
    redis.call('DEL', sizes, owners)
    break
  end
  remove(victim)
  table.insert(evicted, victim)
end
for _, index in ipairs(KEYS) do
  if redis.call('TTL', index) < seconds then redis.call('EXPIRE', index, seconds) end
end
return evicted
