# The three secrets have no defaults. docs/deployment.md shows how to make them.
name: bnserve

x-restricted: &restricted
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  logging: {driver: local}  # it rotates, which the default driver does not

x-bnserve: &bnserve
  <<: *restricted
  build: .
  volumes: [/tmp]  # each container's own, and on disk, as uploads pass through it

x-settings: &settings
  BNSERVE_REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
  BNSERVE_MLFLOW_URL: http://mlflow:5000
  BNSERVE_MLFLOW_TOKEN: ${BNSERVE_API_KEY:?set it in .env}
  BNSERVE_MLFLOW_PUBLIC_URL: http://localhost:${UI_PORT:-5000}

x-keys: &keys
  BNSERVE_API_KEY: ${BNSERVE_API_KEY:?set it in .env}
  BNSERVE_API_KEYS: ${BNSERVE_API_KEYS:-}

x-after-stores: &after-stores
  redis: {condition: service_healthy}
  mlflow: {condition: service_healthy}

x-database: &database
  MLFLOW_DISABLE_TELEMETRY: "true"
  MLFLOW_BACKEND_STORE_URI: &database-url postgresql+psycopg://mlflow@postgres:5432/mlflow
  PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}

x-check: &check
  interval: 5s
  timeout: 5s
  retries: 6
  start_period: 5m

services:
  api:
    <<: *bnserve
    command: [bnserve, api]
    environment:
      <<: [*settings, *keys]
      BNSERVE_HOST: 0.0.0.0
    ports: ["${API_ADDRESS:-127.0.0.1}:${API_PORT:-8000}:8000"]
    depends_on: *after-stores
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/readyz')"]
    stop_grace_period: 45s

  worker:
    <<: *bnserve
    command: [bnserve, worker]
    environment:
      <<: *settings
      BNSERVE_HEARTBEAT_FILE: /tmp/heartbeat
    depends_on: *after-stores
    healthcheck:
      <<: *check
      test: [CMD, sh, -c, "find /tmp/heartbeat -mmin -1 | grep -q ."]
    stop_signal: SIGQUIT  # hands a running job back to the queue, so that a stop is quick
    stop_grace_period: 30s

  mlflow:
    <<: *bnserve
    command: [bnserve, mlflow, --host, 0.0.0.0]
    environment:
      <<: [*database, *keys]
      MLFLOW_ARTIFACTS_DESTINATION: /artifacts
      MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:5000,localhost:*,127.0.0.1:*
    ports: ["127.0.0.1:${UI_PORT:-5000}:5000"]  # it has no TLS: keep it on loopback
    networks: [default, database]
    volumes: [/tmp, "artifacts:/artifacts"]
    depends_on:
      migrate: {condition: service_completed_successfully}
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:5000/health')"]

  migrate:
    <<: *bnserve
    command: [mlflow, db, upgrade, *database-url]
    environment: *database
    networks: [database]
    depends_on:
      postgres: {condition: service_healthy}
    restart: "no"

  redis:
    <<: *restricted
    image: redis:8.2
    user: "999:999"
    entrypoint: [redis-server]
    command:
      - --requirepass
      - ${REDIS_PASSWORD:?set it in .env}
      - --dir
      - /data
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --save
      - ""
      - --maxmemory
      - 2gb
      - --maxmemory-policy
      - noeviction
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    volumes: ["redis:/data"]
    healthcheck:
      <<: *check
      test: [CMD, redis-cli, -e, ping]

  postgres:
    <<: *restricted
    image: postgres:17
    user: "999:999"
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_DB: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      PGDATA: /var/lib/postgresql/data/pgdata
    networks: [database]
    volumes: ["postgres:/var/lib/postgresql/data"]
    tmpfs: ["/tmp:mode=1777", "/var/run/postgresql:uid=999,gid=999"]
    healthcheck:
      <<: *check
      # Over TCP: while it makes its database, the server answers on its socket only.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, mlflow]
    stop_grace_period: 1m

networks:
  database: {internal: true}

volumes:
  artifacts:
  postgres:
  redis:
