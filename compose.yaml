# docker compose up                                       the CPU server, on 127.0.0.1:8000
# docker compose --profile gpu up                         the GPU server in its place
# docker compose --profile cpu --profile monitoring up    with a dashboard on 127.0.0.1:3000
name: sluice

x-server: &server
  environment:
    SLUICE_MODEL: ${SLUICE_MODEL:-HuggingFaceTB/SmolLM2-360M-Instruct}
    SLUICE_API_KEY:
    HF_TOKEN:
  ports: ["127.0.0.1:8000:8000"]
  volumes: ["models:/cache"]
  networks:
    default:
      aliases: [sluice]
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: on-failure:5
  stop_grace_period: 40s # more than --shutdown-timeout

services:
  cpu:
    <<: *server
    profiles: ["", cpu] # "" is what Compose selects when no profile is named
    build: {context: ., dockerfile: deploy/Dockerfile, target: cpu}

  gpu:
    <<: *server
    profiles: [gpu]
    build: {context: ., dockerfile: deploy/Dockerfile, target: cuda}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  prometheus:
    profiles: [monitoring]
    image: docker.io/prom/prometheus:v3.5.0
    volumes:
      - ./deploy/monitoring/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - samples:/prometheus

  grafana:
    profiles: [monitoring]
    image: docker.io/grafana/grafana:12.1.1
    depends_on: [prometheus]
    ports: ["127.0.0.1:3000:3000"]
    environment:
      # Anyone on this machine may look, and there is no account with a known password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/sluice.json
    volumes:
      - ./deploy/monitoring/grafana-datasources.yml:/etc/grafana/provisioning/datasources/sluice.yml:ro
      - ./deploy/monitoring/grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/sluice.yml:ro
      - ./deploy/monitoring/dashboard.json:/etc/grafana/dashboards/sluice.json:ro

volumes:
  models:
  samples:
