# cp deploy/env.example .env, fill it in, then: docker compose up --detach --scale worker=4
name: brakeline

x-brakeline: &brakeline
  image: ${BRAKELINE_IMAGE:-brakeline}
  init: true
  restart: unless-stopped
  environment: &settings
    BRAKELINE_DATABASE_URL: postgresql://brakeline:${POSTGRES_PASSWORD:?set it in .env}@postgres/brakeline
    BRAKELINE_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis/0
    BRAKELINE_SHUTDOWN_SECONDS: "300"
    BRAKELINE_LOG_FORMAT: json
  env_file:
    - path: .env # passes on any other BRAKELINE_ setting
      required: false
  depends_on:
    migrate: { condition: service_completed_successfully }
    redis: { condition: service_healthy }

x-checks: &checks
  interval: 30s
  timeout: 20s
  start_period: 30s

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    # A default worker holds 7 connections, and 9 at most.
    command: ["postgres", "-c", "max_connections=200"]
    environment:
      POSTGRES_USER: brakeline
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=brakeline"]
      interval: 5s
      retries: 12

  redis:
    image: redis:7
    restart: unless-stopped
    command: ["redis-server", "--requirepass", "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    volumes: ["redis:/data"]
    healthcheck:
      test: ["CMD-SHELL", "redis-cli ping | grep -q PONG"]
      interval: 5s
      retries: 12

  migrate:
    <<: *brakeline
    command: ["brakeline", "migrate"]
    restart: on-failure:3
    depends_on:
      postgres: { condition: service_healthy }

  worker:
    <<: *brakeline
    command: ["brakeline", "worker"]
    stop_grace_period: 330s # longer than BRAKELINE_SHUTDOWN_SECONDS
    volumes: ["/var/lib/brakeline"] # one a worker, for its git mirrors
    healthcheck:
      <<: *checks
      test: ["CMD-SHELL", "brakeline status | grep -q \"@$$(hostname) \""]

  beat:
    <<: *brakeline
    command: ["brakeline", "beat"]
    healthcheck:
      <<: *checks
      test: ["CMD-SHELL", "found=$$(brakeline status) && ! echo \"$$found\" | grep -q 'is overdue'"]

  web:
    <<: *brakeline
    command: ["brakeline", "web", "--host", "${WEB_HOST:-0.0.0.0}", "--port", "${WEB_PORT:-8000}"]
    environment:
      <<: *settings
      BRAKELINE_API_TOKEN: ${BRAKELINE_API_TOKEN:?set it in .env}
    ports: ["127.0.0.1:${WEB_PORT:-8000}:${WEB_PORT:-8000}"]
    healthcheck:
      <<: *checks
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen("http://127.0.0.1:${WEB_PORT:-8000}/health/ready")

  flower:
    <<: *brakeline
    command: ["brakeline", "flower", "--port", "${FLOWER_PORT:-5555}"]
    environment:
      <<: *settings
      BRAKELINE_FLOWER_AUTH: ${BRAKELINE_FLOWER_AUTH:?set it in .env, as USER:PASSWORD}
    ports: ["127.0.0.1:${FLOWER_PORT:-5555}:${FLOWER_PORT:-5555}"]
    healthcheck:
      <<: *checks
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen("http://127.0.0.1:${FLOWER_PORT:-5555}/healthcheck")

volumes:
  postgres:
  redis:
