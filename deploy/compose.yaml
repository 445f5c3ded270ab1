# A cluster on one Docker host. From this folder:
#   docker compose build && docker compose run --rm job
#   docker compose down --volumes
name: dsparse

x-node: &node
  image: dsparse
  pull_policy: never
  init: true
  volumes:
    - credentials:/etc/dask:ro
    - ${DSPARSE_DATA:-.}:/data
  depends_on:
    credentials:
      condition: service_completed_successfully

services:
  credentials:
    image: dsparse
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    network_mode: none
    command: [sh, -c, "test -e /etc/dask/credentials.json || dsparse credentials /etc/dask/credentials.json"]
    volumes:
      - credentials:/etc/dask

  scheduler:
    <<: *node
    command: [dask, scheduler, --protocol, tls, --port, "8786", --dashboard-address, ":8787"]
    ports:
      - 127.0.0.1:8787:8787

  worker:
    <<: *node
    command: [dask, worker, "tls://scheduler:8786", --nthreads, "2", --memory-limit, 4GB,
              --no-dashboard, --dashboard-address, "127.0.0.1:0"]
    deploy:
      replicas: 2

  job:
    <<: *node
    profiles: [job]
    working_dir: /data
    entrypoint: [dsparse, run, --scheduler, "tls://scheduler:8786", --wait-workers, "2"]
    command: [/opt/dsparse/example_job.py]
    depends_on: [scheduler, worker]

volumes:
  credentials:
