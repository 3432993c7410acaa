-- Applies a gateway's outbox. Returns whether Redis had the gateway's last update, which a restart
-- or a failover can lose, and the sources of each compared counter whose sum differs from the
-- gateway's.

local LONGEST_PERIOD = 32 * 24 * 3600 * 1000

-- Each source reports its own running total, so a repeated report counts once.
for _, report in ipairs(job.spending) do
  local key = name('spent', report.counter)
  local known = redis.call('HMGET', key, report.source, 'total')
  local more = report.cost - (known[1] or 0)
  if more > 0 then
    redis.call('HSET', key, report.source, text(report.cost), 'total', text((known[2] or 0) + more))
    redis.call('PEXPIRE', key, LONGEST_PERIOD)
  end
end
for _, debit in ipairs(job.corrections) do set_bucket(debit, bucket_used(debit) + debit.amount) end
for _, lease in ipairs(job.renewed) do hold(lease) end
for _, lease in ipairs(job.released) do release(lease) end

local differences = {}
for index, compared in ipairs(job.compared) do
  if spent(compared[1]) ~= compared[2] then
    table.insert(differences, index - 1)
    table.insert(differences, redis.call('HGETALL', name('spent', compared[1])))
  end
end

local had_the_last = redis.call('GET', name('run', job.run)) == text(job.number - 1)
redis.call('SET', name('run', job.run), text(job.number), 'PX', LEASE)
return { had_the_last and 1 or 0, differences }
