ARG BASE={{.Base}}
FROM ${BASE} AS tools
USER root
RUN for tool in git python3 rg jq curl; do \
      command -v "$tool" >/dev/null || missing=yes; \
    done; \
    [ -z "$missing{{range .Profile.Build.Packages}} {{.}}{{end}}" ] || { apt-get update \
      && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ca-certificates curl git jq less procps python3 ripgrep{{range .Profile.Build.Packages}} {{.}}{{end}} \
      && rm -rf /var/lib/apt/lists/*; }

FROM tools AS gateway
COPY owner /etc/agentbox/
RUN IFS=: read -r uid gid </etc/agentbox/owner && groupadd --non-unique --gid "$gid" gateway \
    && useradd --non-unique --no-log-init --uid "$uid" --gid "$gid" gateway \
    && mkdir -p {{.ReplicaTree}} {{.GitDir}} {{.LinkDir}} {{.CertsDir}} \
    && chown -R "$uid:$gid" /home/gateway {{.LinkDir}} {{.CertsDir}}
COPY agentbox /usr/local/bin/
COPY egress.json workspace.json /etc/agentbox/
USER gateway
ENV HOME=/home/gateway
WORKDIR /workspace
ENTRYPOINT ["agentbox", "devcontainer", "serve", "/etc/agentbox"]

FROM tools AS dev
# Install the project's toolchain here: nothing can become root once the container runs.
{{- if .Package}}
RUN command -v {{.Plan.Agent}} >/dev/null || npm install --global {{.Package}}
{{- end}}
{{- with .Profile.Build.Dockerfile}}
{{.}}
USER root
{{- end}}
# agent has the uid of whoever opens the project, which no other user may have.
COPY owner /etc/agentbox/
RUN IFS=: read -r uid gid </etc/agentbox/owner \
    && for name in $(getent passwd "$uid" | cut -d: -f1); do userdel "$name"; done \
    && groupadd --non-unique --gid "$gid" agent \
    && useradd --create-home --no-log-init --shell /bin/bash --uid "$uid" --gid "$gid" agent
{{- if eq .Plan.Agent "claude"}}
RUN echo '{"hasCompletedOnboarding": true}' >/home/agent/.claude.json && chown agent: /home/agent/.claude.json
{{- end}}
{{- range .PrivateRoots}}
RUN ["install", "-d", "-m", "1777", {{json .}}]
{{- end}}
COPY agentbox /usr/local/bin/
COPY profile.json /etc/agentbox/
USER agent
