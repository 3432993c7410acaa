-- Applies a gateway's news. Returns 0 if Redis did not know the gateway, having lost its data.

local LONGEST_PERIOD = 32 * 24 * 3600 * 1000

-- Each run of a gateway reports its own running total, so a repeated report counts once.
for _, report in ipairs(job.spending) do
  local key = name('spent', report.account)
  local known = redis.call('HMGET', key, report.run, 'total')
  local more = report.cost - (known[1] or 0)
  if more > 0 then
    redis.call('HSET', key, report.run, text(report.cost), 'total', text((known[2] or 0) + more))
    redis.call('PEXPIRE', key, LONGEST_PERIOD)
  end
end
for _, draw in ipairs(job.corrections) do set_bucket(draw, bucket_used(draw) + draw.amount) end
for _, lease in ipairs(job.renewed) do hold(lease) end
for _, lease in ipairs(job.released) do release(lease) end

local was_known = redis.call('EXISTS', name('run', job.run))
redis.call('SET', name('run', job.run), 1, 'PX', LEASE)
return was_known
