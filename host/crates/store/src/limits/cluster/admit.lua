-- Takes a claim on all of its key's and its team's limits or on none, by the rule of
-- `Claim::refusal`, and returns how each part's limits stood before.

local admitted, standing = true, {}

for position, part in ipairs(job.parts) do
  local used, count, reserved, total = {}, 0, 0, 0
  for index, debit in ipairs(part.debits) do
    used[index] = bucket_used(debit)
    if used[index] + math.min(debit.amount, debit.capacity) - debit.capacity > 0 then admitted = false end
  end
  if part.lease ~= cjson.null then
    count, reserved = in_flight(part.lease.pool)
  end
  if part.max_concurrent ~= cjson.null and count >= part.max_concurrent then admitted = false end
  if part.budget ~= cjson.null then
    total = part.budget.known
    for _, counter in ipairs(part.budget.counters) do total = math.max(total, spent(counter)) end
    if reserved >= part.budget.most - total then admitted = false end
  end
  standing[position] = { used, count, reserved, text(total) }
end

for position, part in ipairs(job.parts) do
  local used = standing[position][1]
  for index, debit in ipairs(part.debits) do
    if admitted then set_bucket(debit, used[index] + debit.amount) end
    used[index] = text(used[index])
  end
  if admitted and part.lease ~= cjson.null then hold(part.lease) end
end
return standing
