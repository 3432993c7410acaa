-- Put before each of the other scripts. All times are milliseconds on Redis's clock.

local job = cjson.decode(ARGV[1])
local clock = redis.call('TIME')
local now = clock[1] * 1000 + clock[2] / 1000

-- Gateways renew their leases every second, so only a dead one's run out.
local LEASE = 5000

-- A script may touch only the keys that it was given. On a Redis Cluster they have a hash tag.
local declared, start = {}, #(string.match(KEYS[1], '^agentrouter:{%a+}:') or 'agentrouter:')
for _, key in ipairs(KEYS) do declared[string.sub(key, start + 1)] = key end

local function name(kind, owner)
  return declared[kind .. ':1:' .. owner] or error('a key of the kind ' .. kind .. ' is not declared')
end

-- Lua's own conversion keeps only 14 digits.
local function text(number)
  return string.format('%.17g', number)
end

local function spent(counter)
  return tonumber(redis.call('HGET', name('spent', counter), 'total') or 0)
end

local function bucket_used(debit)
  local bucket = redis.call('HMGET', name('bucket', debit.bucket), 'used', 'at')
  if not bucket[1] then return 0 end
  local refilled = math.max(now - bucket[2], 0) * debit.per_minute / 60000
  return math.max(math.min(tonumber(bucket[1]), debit.ceiling) - refilled, 0)
end

local function set_bucket(debit, used)
  local key = name('bucket', debit.bucket)
  used = math.max(used, 0)
  redis.call('HSET', key, 'used', text(used), 'at', text(now))
  -- A full bucket needs no entry, so made-up callers leave nothing behind.
  redis.call('PEXPIRE', key, math.ceil(math.min(used * 60000 / debit.per_minute, 1e12)) + 1)
end

-- A lease's id ends with the money that it holds.
local function change_held(command, lease)
  local cost = string.match(lease.id, '%d+$')
  if cost ~= '0' then redis.call(command, name('held', lease.pool), cost) end
end

local function hold(lease)
  if redis.call('ZADD', name('leases', lease.pool), text(now + LEASE), lease.id) == 1 then
    change_held('INCRBY', lease)
  end
  redis.call('PEXPIRE', name('leases', lease.pool), LEASE)
  redis.call('PEXPIRE', name('held', lease.pool), LEASE)
end

local function release(lease)
  if redis.call('ZREM', name('leases', lease.pool), lease.id) == 1 then
    change_held('DECRBY', lease)
  end
end

-- The live leases of a pool, and the money that they hold.
local function in_flight(pool)
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', name('leases', pool), '-inf', text(now))) do
    release({ pool = pool, id = id })
  end
  local count = redis.call('ZCARD', name('leases', pool))
  if count == 0 then redis.call('DEL', name('held', pool)) end
  return count, tonumber(redis.call('GET', name('held', pool)) or 0)
end

