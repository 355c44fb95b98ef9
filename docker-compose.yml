# A broker, the controller and two agents. docs/deployment.md has the steps.

x-confined: &confined
  user: "10001:10001"
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true
  restart: unless-stopped
  tmpfs: ["/tmp:exec"]
  logging: { driver: local }

x-ours: &ours
  <<: *confined
  build:
    context: .
    args: { AGENTS: iris atlas }

x-agent: &agent
  <<: *ours
  environment:
    SWARM_DIR: /state
    SWARM_URL: tls://broker:4222
    SWARM_CA: /key/ca.crt
    SWARM_KEY_FILE: /key/agent.key
    HOME: /state
    ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}
  depends_on:
    controller: { condition: service_healthy }
  networks: [agents]
  stop_grace_period: 35s
  healthcheck:
    test: [CMD-SHELL, "find /state/healthy -newermt '-30 seconds' | grep -q ."]
    interval: 10s
    start_period: 30s

services:
  setup:
    <<: *ours
    command: [compose-setup, /keys/iris, /keys/atlas]
    restart: "no"
    network_mode: none
    environment: { SWARM_DIR: /swarm, SWARM_TOML: /config/swarm.toml }
    volumes:
      - ./deploy/swarm.toml:/config/swarm.toml:ro
      - controller:/swarm
      - broker:/swarm/broker
      - iris-key:/keys/iris
      - atlas-key:/keys/atlas

  broker:
    <<: *confined
    image: nats:2.14-alpine
    command: [nats-server, --config, /swarm/broker/nats.conf]
    depends_on:
      setup: { condition: service_completed_successfully }
    networks: [agents, control]
    volumes:
      - broker:/swarm/broker
    healthcheck:
      test: [CMD-SHELL, "sleep 1 | busybox nc -w 2 127.0.0.1 4222 | grep -q ^INFO"]
      interval: 5s
      start_period: 30s

  controller:
    <<: *ours
    command: [sh, -c, "swarm-controller apply && exec swarm-controller serve"]
    environment: { SWARM_DIR: /swarm, SWARM_URL: "tls://broker:4222" }
    depends_on:
      broker: { condition: service_healthy }
    networks: [control]
    ports: ["127.0.0.1:8420:8420"]
    volumes:
      - ./deploy/swarm.toml:/config/swarm.toml:ro
      - controller:/swarm
      - broker:/swarm/broker
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - from http.client import HTTPConnection as C; c = C("127.0.0.1:8420"); c.request("GET", "/healthz"); exit(c.getresponse().status != 200)
      interval: 5s
      start_period: 60s

  iris:
    <<: *agent
    command: hive-agent run iris --config /config/swarm.toml --health-file /state/healthy
    hostname: iris
    volumes:
      - ./deploy/swarm.toml:/config/swarm.toml:ro
      - iris-key:/key:ro
      - iris-state:/state

  atlas:
    <<: *agent
    command: hive-agent run atlas --config /config/swarm.toml --health-file /state/healthy
    hostname: atlas
    volumes:
      - ./deploy/swarm.toml:/config/swarm.toml:ro
      - atlas-key:/key:ro
      - atlas-state:/state

networks:
  agents: {}
  control: {}

volumes:
  controller: {}
  broker: {}
  iris-key: {}
  iris-state: {}
  atlas-key: {}
  atlas-state: {}
