-- Takes a request's claim on all of its limits or on none, by the rule of `Claim::refusal`,
-- and returns how they stood before.

local admitted, used, count, held, spent = true, {}, 0, 0, 0

for index, draw in ipairs(job.draws) do
  used[index] = bucket_used(draw)
  if used[index] + math.min(draw.amount, draw.capacity) - draw.capacity > 0 then admitted = false end
end
if job.lease ~= cjson.null then
  count, held = in_flight(job.lease.pool)
end
if job.max_concurrent ~= cjson.null and count >= job.max_concurrent then admitted = false end
if job.budget ~= cjson.null then
  local total = redis.call('HGET', name('spent', job.budget.account), 'total')
  spent = math.max(tonumber(total or 0), job.budget.known)
  if held >= job.budget.most - spent then admitted = false end
end

for index, draw in ipairs(job.draws) do
  if admitted then set_bucket(draw, used[index] + draw.amount) end
  used[index] = text(used[index])
end
if admitted and job.lease ~= cjson.null then hold(job.lease) end
return { used, count, held, text(spent) }
