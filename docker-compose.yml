# A broker, the controller and two agents. docs/guides/deployment.md has the steps.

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
    args:
      AGENTS: iris atlas
      HARNESSES: "" # Any of codex, gemini and opencode, such as "codex gemini".

# A name with no value is passed on only if it is set where Compose runs.
x-login: &login
  # Anthropic, or a gateway in front of it
  ANTHROPIC_API_KEY:
  ANTHROPIC_AUTH_TOKEN:
  ANTHROPIC_BASE_URL:
  ANTHROPIC_CUSTOM_HEADERS:
  ANTHROPIC_WORKSPACE_ID:
  CLAUDE_CODE_OAUTH_TOKEN:
  # A provider's own names for the models
  ANTHROPIC_DEFAULT_FABLE_MODEL:
  ANTHROPIC_DEFAULT_HAIKU_MODEL:
  ANTHROPIC_DEFAULT_OPUS_MODEL:
  ANTHROPIC_DEFAULT_SONNET_MODEL:
  # Bedrock
  CLAUDE_CODE_USE_BEDROCK:
  CLAUDE_CODE_SKIP_BEDROCK_AUTH:
  ANTHROPIC_BEDROCK_BASE_URL:
  AWS_ACCESS_KEY_ID:
  AWS_SECRET_ACCESS_KEY:
  AWS_SESSION_TOKEN:
  AWS_BEARER_TOKEN_BEDROCK:
  AWS_REGION:
  AWS_DEFAULT_REGION:
  AWS_PROFILE:
  AWS_CONFIG_FILE:
  AWS_SHARED_CREDENTIALS_FILE:
  AWS_ROLE_ARN:
  AWS_WEB_IDENTITY_TOKEN_FILE:
  # Vertex
  CLAUDE_CODE_USE_VERTEX:
  CLAUDE_CODE_SKIP_VERTEX_AUTH:
  ANTHROPIC_VERTEX_BASE_URL:
  ANTHROPIC_VERTEX_PROJECT_ID:
  CLOUD_ML_REGION:
  GOOGLE_APPLICATION_CREDENTIALS:
  GOOGLE_CLOUD_PROJECT:
  # Foundry
  CLAUDE_CODE_USE_FOUNDRY:
  CLAUDE_CODE_SKIP_FOUNDRY_AUTH:
  ANTHROPIC_FOUNDRY_API_KEY:
  ANTHROPIC_FOUNDRY_AUTH_TOKEN:
  ANTHROPIC_FOUNDRY_BASE_URL:
  ANTHROPIC_FOUNDRY_RESOURCE:
  AZURE_CLIENT_ID:
  AZURE_CLIENT_SECRET:
  AZURE_TENANT_ID:
  # Proxies
  HTTP_PROXY:
  HTTPS_PROXY:
  ALL_PROXY:
  NO_PROXY:
  http_proxy:
  https_proxy:
  all_proxy:
  no_proxy:

# Only for the agents that name them, as atlas shows.
x-openai: &openai
  OPENAI_API_KEY:
  OPENAI_BASE_URL:
x-google: &google
  GEMINI_API_KEY:
  GOOGLE_GEMINI_BASE_URL:

x-agent: &agent
  <<: *ours
  environment: &environment
    <<: *login
    SWARM_DIR: /state
    SWARM_URL: tls://broker:4222
    SWARM_CA: /key/ca.crt
    SWARM_KEY_FILE: /key/agent.key
    HOME: /state
  depends_on:
    controller: { condition: service_healthy }
  networks: [agents]
  stop_grace_period: 35s
  pids_limit: 8192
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
    image: nats:2.15.1-alpine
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
    command: hive-agent run iris --config /config/swarm.toml --health-file /state/healthy --confined-by container
    hostname: iris
    volumes:
      - ./deploy/swarm.toml:/config/swarm.toml:ro
      - iris-key:/key:ro
      - iris-state:/state

  atlas:
    <<: *agent
    command: hive-agent run atlas --config /config/swarm.toml --health-file /state/healthy --confined-by container
    hostname: atlas
    # environment: { <<: [*environment, *openai] }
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
