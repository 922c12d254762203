# Two nodes on one Redis, at localhost:8081 and localhost:8082. See docs/cluster.md.
#
#   export SLUICE_JWT_SECRET=$(openssl rand -hex 32)
#   docker compose -f deploy/compose.yaml up --build
#   docker compose -f deploy/compose.yaml exec redis redis-cli PUBLISH app:room.1 '{"text":"hi"}'
name: sluice

x-node: &node
  build: ..
  environment:
    SLUICE_JWT_SECRET: ${SLUICE_JWT_SECRET:?set it to 32 or more random bytes}
    SLUICE_REDIS_URL: redis://redis:6379
    SLUICE_REDIS_PREFIX: "app:"
  depends_on:
    redis:
      condition: service_healthy
  restart: unless-stopped
  stop_grace_period: 30s # longer than drain

services:
  node-1:
    <<: *node
    ports: ["127.0.0.1:8081:8080"]

  node-2:
    <<: *node
    ports: ["127.0.0.1:8082:8080"]

  # It has no password, so it publishes no port: whoever reaches it can send as any user.
  redis:
    image: redis:8
    command: ["redis-server", "--save", ""]
    healthcheck:
      test: ["CMD", "redis-cli", "ping"]
      interval: 2s
    restart: unless-stopped
