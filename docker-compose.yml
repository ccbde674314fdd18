# A distributed soak of the reference server, with its dashboards.
#
#   docker compose up --build            the smoke scenario on three workers
#   SCENARIO=soak WORKERS=8 docker compose up
#
# Temporal's UI is at http://localhost:8233 and Grafana at http://localhost:3000.
name: leasesoak

x-leasesoak: &leasesoak
  build: .
  ulimits:
    nofile: 1048576

x-health: &health
  interval: 2s
  timeout: 2s
  retries: 30

services:
  temporal:
    image: temporalio/temporal:1.9.1
    command: [server, start-dev, --ip, 0.0.0.0, --db-filename, /home/temporal/temporal.db]
    volumes: ["temporal:/home/temporal"]
    ports: ["127.0.0.1:7233:7233", "127.0.0.1:8233:8233"]
    healthcheck:
      <<: *health
      test: [CMD, temporal, operator, namespace, describe, --namespace, default]

  nats:
    image: nats:2.11.8-alpine
    command: [--jetstream, --store_dir, /data, --http_port, "8222"]
    volumes: ["nats:/data"]
    ports: ["127.0.0.1:4222:4222"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:8222/healthz"]

  target:
    <<: *leasesoak
    command: [serve, --listen, "0.0.0.0:8080", --data, fabric]
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      <<: *health
      test: [CMD, nc, -z, 127.0.0.1, "8080"]

  worker:
    <<: *leasesoak
    command: [worker, --temporal, "temporal:7233", --nats, "nats://nats:4222", --metrics, "0.0.0.0:9464"]
    restart: unless-stopped
    deploy:
      replicas: ${WORKERS:-3}
    depends_on:
      temporal: {condition: service_healthy}
      nats: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, nc, -z, 127.0.0.1, "9464"]

  run:
    <<: *leasesoak
    command:
      - run
      - ${SCENARIO:-smoke}
      - --target=http://target:8080/mcp
      - --set=workers=${WORKERS:-3}
      - --temporal=temporal:7233
      - --nats=nats://nats:4222
      - --metrics=0.0.0.0:9464
    volumes: ["runs:/data"]
    depends_on:
      target: {condition: service_healthy}
      worker: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes: ["./dashboards/prometheus:/etc/prometheus:ro"]
    ports: ["127.0.0.1:9090:9090"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]

  grafana:
    image: grafana/grafana:12.1.1
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
    volumes:
      - ./dashboards/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./dashboards/grafana/dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]
    depends_on:
      prometheus: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]

volumes:
  temporal:
  nats:
  runs:
