FROM python:3.12-slim-trixie AS build
RUN pip install --no-cache-dir uv
WORKDIR /source
COPY . .
RUN UV_PROJECT_ENVIRONMENT=/opt/hive-swarm uv sync --frozen --no-dev --no-editable --no-cache

# Any of codex, gemini and opencode. With none, the image has no Node.
ARG HARNESSES=""
RUN mkdir /opt/harnesses && if [ -n "$HARNESSES" ]; then \
      apt-get update && apt-get install -y --no-install-recommends npm \
      && npm_config_prefix=/opt/harnesses /opt/hive-swarm/bin/python deploy/install-harnesses $HARNESSES; \
    fi

FROM python:3.12-slim-trixie
ARG HARNESSES=""
# Add what your agents work with. OpenCode would try to download ripgrep.
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap git openssh-client \
       ${HARNESSES:+nodejs ripgrep} \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/hive-swarm /opt/hive-swarm
COPY --from=build /opt/harnesses /opt/harnesses
COPY deploy/compose-setup /opt/hive-swarm/bin/

# A new named volume takes its owner from the folder that it is first mounted on.
ARG AGENTS
RUN useradd --uid 10001 --home-dir /state --no-create-home hive \
    && for folder in /state /key /swarm /swarm/broker $(printf '/keys/%s ' $AGENTS); do \
         install -d -m 700 -o hive -g hive "$folder"; \
       done \
    && install -d -m 755 -o root -g root /keys
ENV PATH=/opt/hive-swarm/bin:/opt/harnesses/bin:$PATH
USER 10001:10001
CMD ["swarm-controller", "--help"]
