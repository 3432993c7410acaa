// What the admin API answers, and what a view is.

interface View {
  parts: Node[];
  /** Called when the view opens, and then at intervals. */
  refresh(status: Status): Promise<void> | void;
}

interface Status {
  version: string;
  uptime_s: number;
  ready: boolean;
  can_reload: boolean;
  reload: { time: number; ok: boolean; error: string | null } | null;
  warnings: string | null;
  needs_restart: string[];
  ledger: { ok: boolean; error: string | null; budgets_refused: boolean };
  keys_error: string | null;
  request_log: { days: number; ok: boolean; error: string | null; lost_records: number; lost_captures: number };
  needs_key: boolean;
  models: Model[];
  targets: string[];
  plugins: { name: string; digest: string; built_in: boolean; calls: number; seconds: number; faults: number }[];
  keys: { name: string; budget: { usd: number; period: string; spent_usd: number } | null }[];
}

interface Model {
  name: string;
  group: string;
  on_replica: boolean;
  model_type: string;
  summary: {
    context_window: number | null;
    context_window_source: string | null;
    price: { input: number; output: number } | null;
    price_source: string | null;
    retires: string | null;
  };
  state: string;
  breaker: string;
  back_in_ms: number | null;
  callers_blocked: number;
  in_flight: number;
  capacity: number | null;
  queued: number;
  latency_ms: number | null;
  error_rate: number;
}

interface Activity {
  requests: number;
  errors: number;
  fallbacks: number;
  failed_attempts: number;
  streams: number;
  latency_ms: number | null;
  first_token_ms: number | null;
}

interface Traffic {
  span_s: number;
  points: { time: number; seconds: number; models: Record<string, Activity> }[];
}

interface Spending {
  input_tokens: number;
  cached_input_tokens: number;
  cache_write_tokens: number;
  output_tokens: number;
  /** Null if none of it has a price. */
  cost_usd: number | null;
  saved_usd: number | null;
  missed_usd: number | null;
  unpriced: boolean;
  estimated: boolean;
}

interface CacheMiss {
  reason: "expired" | "moved" | "changed" | "unmarked";
  tokens: number;
  after_ms?: number;
  from?: string;
  at?: string;
}

interface Failure {
  kind: string;
  code: string | null;
  cause: string | null;
}

interface Grounds {
  intent: string | null;
  stage: string;
  confidence: number | null;
  best: string | null;
  runner_up: string | null;
  fault: string | null;
}

interface Span {
  id: string;
  within: string | null;
  kind: string;
  name: string | null;
  start_ms: number;
  duration_ms: number;
  outcome: string;
  error: Failure | null;
  first_token_ms?: number | null;
  usage?: Spending | null;
  provider_request_id?: string | null;
  cache_miss?: CacheMiss | null;
  grounds?: Grounds;
  counts?: Record<string, number>;
}

interface Capture {
  path: string;
  body: string | null;
  /** The body in the form of an OpenAI request, with whatever its client put there. */
  pivot: Record<string, any> | null;
  reply: { text: string; tool_calls: { name: string | null; arguments: string }[]; truncated: boolean } | null;
  body_omitted: "too_large" | "binary" | "erased" | null;
  reply_omitted: "filtered" | null;
}

interface PastRequest {
  id: string;
  time: number;
  method: string;
  path: string;
  status: number;
  duration_ms: number;
  first_token_ms: number | null;
  key: string | null;
  rule: string | null;
  intent: string | null;
  target: string | null;
  model: string | null;
  fallback: string | null;
  cache: string | null;
  keep_warm: boolean;
  team: string | null;
  session: string | null;
  client: string | null;
  requested_model: string | null;
  finish_reason: string | null;
  provider_request_id: string | null;
  dropped: string[];
  captured: boolean;
  usage: Spending | null;
  error: Failure | null;
  trace_id: string | null;
  timeline: Span[];
}

interface UsageRow {
  name: string;
  requests: number;
  input_tokens: number;
  cached_input_tokens: number;
  output_tokens: number;
  cost_usd: number | null;
  estimated_requests: number;
  unpriced_requests: number;
  cache_write_tokens: number;
  saved_usd: number | null;
  missed_usd: number | null;
  keep_warm_requests: number;
  keep_warm_usd: number | null;
}

interface Explanation {
  rule: string | null;
  target: string | null;
  fallbacks: string[];
  model: string | null;
  reason: string | null;
  request: Record<string, unknown>;
  intent: Grounds | null;
  rules: { name: string; outcome: string; why: string }[];
  candidates: { model: string; target: string; state: string; why_not: string | null }[];
  steps: string[];
  filters: { name: string; outcome: string; counts: Record<string, number> }[];
  upstream: { method: string; url: string; headers: Record<string, string>; body: unknown; dropped: string[] } | null;
  error: { status: number; message: string } | null;
}

interface Sample {
  id: number;
  time: number;
  text: string;
  status: string;
  intent: string | null;
  decided: string | null;
  stage: string;
  confidence: number | null;
}

interface Samples {
  samples: Sample[];
  intents: string[];
  keep_samples: boolean;
}
