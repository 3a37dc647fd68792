# The API, two workers and PostgreSQL. docs/operations.md has the three commands that start them.
name: wmdp

x-wmdp: &wmdp
  build: .
  init: true
  restart: unless-stopped
  # Longer than WMDP_DRAIN_SECONDS, so that running jobs can end.
  stop_grace_period: 45s
  volumes:
    - data:/data
  depends_on:
    database:
      condition: service_healthy

x-settings: &settings
  WMDP_DATABASE_URL: postgresql://wmdp@database/wmdp
  # Apart from the URL, in which some characters would need escaping.
  PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
  WMDP_SIGNING_KEY_FILE: /data/signing-key.pem

services:
  api:
    <<: *wmdp
    environment:
      <<: *settings
      WMDP_CONCURRENCY: "0"
    ports:
      - 127.0.0.1:8000:8000

  worker:
    <<: *wmdp
    command: [worker]
    environment: *settings
    deploy:
      replicas: 2
    # A worker has no port. Its heartbeat shows in the metric wmdp_workers.
    healthcheck:
      disable: true

  database:
    image: postgres:15-bookworm
    restart: unless-stopped
    # The API opens up to 14 connections, and each worker or command up to 20: enough for 8 workers.
    command: [postgres, -c, max_connections=200]
    environment:
      POSTGRES_USER: wmdp
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, wmdp]
      interval: 2s
      retries: 30

volumes:
  data:
  database:
