# PostgreSQL, lockgate in front of it, and Prometheus watching lockgate.
#
#   POSTGRES_PASSWORD=... docker compose -f docker/compose.yaml up --build
#   psql postgresql://postgres@127.0.0.1:6543/postgres
#
# PostgreSQL publishes no port, so nothing outside goes round lockgate.
name: lockgate

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the user postgres}
    volumes:
      - data:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
      interval: 2s
      retries: 30

  lockgate:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    environment:
      LOCKGATE_UPSTREAM: postgresql://postgres:5432
      LOCKGATE_RULES: /etc/lockgate/rules.yaml
      LOCKGATE_AUDIT_LOG: /var/log/lockgate/audit.jsonl
    volumes:
      - ./rules.yaml:/etc/lockgate/rules.yaml:ro
      - audit:/var/log/lockgate
    ports:
      - 127.0.0.1:6543:6543
    read_only: true
    tmpfs: ["/run/lockgate:uid=10001,gid=10001,mode=0700"] # for `lockgate top`
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s # open transactions get 25 s
    depends_on:
      postgres:
        condition: service_healthy

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yml:/etc/prometheus/alerts.yml:ro
    ports:
      - 127.0.0.1:9090:9090

volumes:
  data:
  audit:
