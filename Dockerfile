FROM python:3.12-slim AS build
RUN pip install --no-cache-dir uv
WORKDIR /source
COPY . .
RUN UV_PROJECT_ENVIRONMENT=/opt/hive-swarm uv sync --frozen --no-dev --no-editable --no-cache

FROM python:3.12-slim
# Add what your agents work with.
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap git openssh-client \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/hive-swarm /opt/hive-swarm
COPY deploy/compose-setup /opt/hive-swarm/bin/

# A new named volume takes its owner from the folder that it is first mounted on.
ARG AGENTS
RUN useradd --uid 10001 --home-dir /state --no-create-home hive \
    && for folder in /state /key /swarm /swarm/broker $(printf '/keys/%s ' $AGENTS); do \
         install -d -m 700 -o hive -g hive "$folder"; \
       done \
    && install -d -m 755 -o root -g root /keys
ENV PATH=/opt/hive-swarm/bin:$PATH
USER 10001:10001
CMD ["swarm-controller", "--help"]
