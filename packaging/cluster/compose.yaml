# Three gateways that act as one. PostgreSQL holds the ledger, keys, teams and the request log, and
# Redis holds limits, capacity, sessions and the cache.
#   AGENTROUTER_API_KEY=… ADMIN_TOKEN=… POSTGRES_PASSWORD=… docker compose up --build
# The last goes into a URL, so use letters and digits: `openssl rand -hex 16` makes one.

x-gateway: &gateway
  build: ../..
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_healthy }
  restart: unless-stopped
  # This must be longer than `server.drain_timeout_ms`, which is 25 s when no successor runs.
  stop_grace_period: 45s
  environment:
    AGENTROUTER_API_KEY: ${AGENTROUTER_API_KEY:?choose a key for clients}
    ADMIN_TOKEN: ${ADMIN_TOKEN:?choose a token for the console}
    POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:?choose a password for the database}
  # The folder, not the file, so that an editor's rename is seen and reloaded.
  volumes:
    - ./config:/etc/agentrouter:ro
    - state:/var/lib/agentrouter

services:
  gateway-1:
    <<: *gateway
    ports: ["127.0.0.1:8001:8000", "127.0.0.1:9701:9700"]
  gateway-2:
    <<: *gateway
    ports: ["127.0.0.1:8002:8000", "127.0.0.1:9702:9700"]
  gateway-3:
    <<: *gateway
    ports: ["127.0.0.1:8003:8000", "127.0.0.1:9703:9700"]
  postgres:
    image: postgres:17-alpine
    environment:
      POSTGRES_USER: agentrouter
      POSTGRES_PASSWORD: *password
    healthcheck:
      # While it sets itself up, the server answers on its socket but not yet over TCP.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, agentrouter]
      interval: 2s
      retries: 30
    restart: unless-stopped
    volumes: ["postgres:/var/lib/postgresql/data"]
  redis:
    image: redis:7-alpine
    command: [redis-server, --appendonly, "yes"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      retries: 30
    restart: unless-stopped
    volumes: ["redis:/data"]

volumes:
  state:
  postgres:
  redis:
