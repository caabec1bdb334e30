# Two gateways on one Postgres, and with the profile `broker` a NATS server. docs/operations.md says how to start them.
name: infod

x-gateway: &gateway
  build: .
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # A gateway gives requests and deliveries 20 seconds to end.
  stop_grace_period: 30s
  environment:
    INFOD_DATABASE_URL: postgres://infod:${POSTGRES_PASSWORD:?set it in .env}@postgres/infod
    INFOD_JWT_SECRET: ${INFOD_JWT_SECRET:?set it in .env, to at least 32 bytes}
    INFOD_PUBLIC_URL: ${INFOD_PUBLIC_URL:-http://localhost:8080}
    # Of all private addresses, the gateways may connect only to the broker's.
    INFOD_ALLOW_PRIVATE: 172.30.42.2
  networks: [default, broker]
  depends_on:
    postgres:
      condition: service_healthy

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: infod
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, infod]
      interval: 2s
      retries: 30

  gateway-1:
    <<: *gateway
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["gateway-1:/data"]

  gateway-2:
    <<: *gateway
    ports: ["127.0.0.1:8081:8080"]
    volumes: ["gateway-2:/data"]

  nats:
    profiles: [broker]
    image: nats:2
    restart: unless-stopped
    command: [--jetstream, --store_dir, /data]
    ports: ["127.0.0.1:4222:4222"]
    volumes: ["nats:/data"]
    networks:
      broker: {ipv4_address: 172.30.42.2}

networks:
  broker:
    ipam:
      config: [{subnet: 172.30.42.0/24, ip_range: 172.30.42.128/25}]

volumes:
  nats:
  postgres:
  gateway-1:
  gateway-2:
