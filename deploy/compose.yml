# docs/deploying.md says what to put in deploy/.env.
name: localizer

x-bot: &bot
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  env_file: .env
  environment:
    LOCALIZER_DATABASE_URL: postgresql://localizer:${POSTGRES_PASSWORD:?set it in deploy/.env}@database/localizer
  volumes:
    - home:/data
  depends_on:
    database:
      condition: service_healthy
  restart: unless-stopped
  # Running answers get 20 s.
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  receiver:
    <<: *bot
    command: [serve, --host, 0.0.0.0, --no-worker]
    ports:
      - "127.0.0.1:8000:8000"

  worker:
    <<: *bot
    command: [worker]
    # A worker has no port. The receiver's check fails when none is alive.
    healthcheck:
      disable: true

  database:
    image: postgres:17
    environment:
      POSTGRES_USER: localizer
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which the server that sets up a new database does not listen on.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, localizer]
      interval: 5s
      retries: 12
    restart: unless-stopped

volumes:
  home:
  database:
