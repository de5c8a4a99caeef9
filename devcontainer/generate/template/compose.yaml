# dev has no network of its own. It lends its loopback to the gateway, which
# holds the credentials and lets through what egress.json allows.
# Only the gateway mounts your files. dev has a replica, which the gateway
# synchronizes under the rules in workspace.json.
x-hardened: &hardened
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true

services:
  dev:
    <<: *hardened
    build: {context: ., target: dev}
    user: agent
    working_dir: /workspace
    network_mode: none
    sysctls:
      net.ipv4.ip_unprivileged_port_start: "0"
    shm_size: 1gb
{{- with .Profile.Limits.Pids}}
    pids_limit: {{.}}
{{- end}}
{{- with .Profile.Limits.Memory}}
    mem_limit: {{.}}
{{- end}}
{{- with .Profile.Limits.CPUs}}
    cpus: {{.}}
{{- end}}
    depends_on:
      gateway: {condition: service_healthy}
    restart: on-failure:10
    # The lock keeps the gateway from resetting the replica while this container runs.
    command:
      - sh
      - -c
      - |
        [ "$$(id -u)" != 0 ] || { echo "this container must not run as root" >&2; exit 1; }
        exec 9<{{.LinkDir}}
        flock --shared --nonblock 9 && grep -qsxFf /proc/sys/kernel/random/boot_id {{.RunFile}} ||
          { echo "the replica is not ready: start the gateway service first" >&2; exit 1; }
        while :; do agentbox {{.Init}} {{.Socket}} 9<&-; sleep 1; done
    environment:
      AGENTBOX_PROFILE: /etc/agentbox/profile.json
{{- range $name, $value := .Env}}
      {{json $name}}: {{compose $value}}
{{- end}}
    volumes:
      - {type: volume, source: replica, target: /workspace, read_only: {{.Profile.ReadOnlyWorkspace}}, volume: {nocopy: true}}
{{- if .HasGit}}
      - {type: volume, source: git, target: /workspace/.git, read_only: {{.Profile.ReadOnlyWorkspace}}, volume: {nocopy: true}}
      - {type: bind, source: ../.git/objects, target: {{.ObjectsDir}}, read_only: true}
{{- end}}
{{- range .PrivateRoots}}
      - {type: volume, target: {{compose .}}}
{{- end}}
      - ./resolv.conf:/etc/resolv.conf:ro
      - home:/home/agent
      - {type: volume, source: socket, target: {{.LinkDir}}, read_only: true, volume: {nocopy: true}}
      - {type: volume, source: trust, target: /etc/ssl/certs, read_only: true, volume: {nocopy: true}}

  gateway:
    <<: *hardened
    build: {context: ., target: gateway}
    read_only: true
    restart: on-failure
    stop_grace_period: 1m
    # The first start copies the whole workspace.
    healthcheck: {test: [CMD, test, -S, {{.Socket}}], interval: 2s, start_period: 30m}
    # These come from the environment that the editor was started in.
    environment: [{{range .Secrets}}{{json .}}, {{end}}HTTPS_PROXY, HTTP_PROXY, NO_PROXY]
    volumes:
      - ..:/workspace{{if .Profile.ReadOnlyWorkspace}}:ro{{end}}
      - state:/home/gateway
      - replica:{{.ReplicaTree}}
      - git:{{.GitDir}}
      - socket:{{.LinkDir}}
      - trust:{{.CertsDir}}

volumes: {home: {}, state: {}, replica: {}, git: {}, socket: {}, trust: {}}
