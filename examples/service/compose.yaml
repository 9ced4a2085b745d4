# The service of docs/tutorials/service.md as a team would run it: two replicas on one PostgreSQL.
# Set the three secrets below, and run `docker compose up --detach --build`.
name: fusecost

x-replica: &replica
  build: ../..
  restart: unless-stopped
  depends_on:
    database: {condition: service_healthy}
  environment:
    FUSECOST_STORE: postgresql://fusecost:${DATABASE_PASSWORD:?}@database/fusecost
    FUSECOST_MODEL: tvm
    FUSECOST_TOKEN: ${FUSECOST_TOKEN:?}
    FUSECOST_WRITE_TOKEN: ${FUSECOST_WRITE_TOKEN:?}

services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: fusecost
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?}
    ports: ["127.0.0.1:5432:5432"] # for `pull`, `promote` and `rollback`
    volumes: ["store:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "fusecost"]
      interval: 2s
      retries: 30
  first:
    <<: *replica
    ports: ["127.0.0.1:8000:8000"]
  second:
    <<: *replica
    ports: ["127.0.0.1:8001:8000"]

volumes:
  store:
