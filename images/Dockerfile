# The default image. It holds no agent and no user: agentbox adds both at run
# time, so a new agent version needs no rebuild. Keep it valid for the classic builder.
ARG BASE=node:26-bookworm-slim
FROM ${BASE}
USER root

# Tools trust the host's certificates while the image is built, and not afterwards.
COPY build/ /usr/local/share/agentbox/
ARG APT_CONFIG=/usr/local/share/agentbox/apt.conf
ARG SSL_CERT_FILE=/usr/local/share/agentbox/roots.pem
ARG CURL_CA_BUNDLE=${SSL_CERT_FILE}
ARG GIT_SSL_CAINFO=${SSL_CERT_FILE}
ARG NODE_EXTRA_CA_CERTS=${SSL_CERT_FILE}
ARG PIP_CERT=${SSL_CERT_FILE}
ARG REQUESTS_CA_BUNDLE=${SSL_CERT_FILE}

RUN for tool in git python3 rg jq curl; do \
      command -v "$tool" >/dev/null && continue; \
      apt-get update \
      && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
           ca-certificates curl g++ gcc git git-lfs jq less make openssh-client procps python3 python3-pip python3-venv ripgrep unzip xz-utils \
      && rm -rf /var/lib/apt/lists/*; \
      exit; \
    done
