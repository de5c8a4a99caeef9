package integration

import (
	"strings"
	"syscall"
	"testing"

	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"agentbox/integration/rig"
)

// redisImage has a real Redis, and is laid out like the official image.
func redisImage(t *testing.T, m *rig.Machine) string {
	server := rig.Program(t, "redis-server")
	m.Sh(`mkdir -p root/bin && cp -L ` + server + ` root/bin/ && cp -L --parents $(ldd ` + server + ` | grep -o '/[^ ]*') root && tar -C root --owner 0 -cf redis.tar .`).In("~/").OK()
	r := newImageRegistry(t)
	r.push("redis", testImage{
		Layers: [][]byte{[]byte(m.Read("~/redis.tar")), imageLayer("etc/passwd=redis:x:1000:1000::/data:/bin/false", "data/")},
		Spoil: func(image *oci.Image, _ *oci.Manifest) {
			image.Config.Entrypoint, image.Config.WorkingDir = []string{"redis-server"}, "/data"
			image.Config.Volumes, image.Config.ExposedPorts = map[string]struct{}{"/data": {}}, map[string]struct{}{"6379/tcp": {}}
		},
	})
	return "127.0.0.1:" + loopbackServer(t, r) + "/app:redis"
}

// askRedis is a shell function that prints the last line of an answer.
const askRedis = `ask() { printf '%s\r\nQUIT\r\n' "$2" | nc "$1" 6379 | tr -d '\r' | tail -n 2 | head -n 1; }; `

func TestComposeSidecarsAreReachableByNameAndHaveNoWayOut(t *testing.T) {
	eachEngine(t, rig.Root, rig.User, testSidecars)
}

func testSidecars(t *testing.T, m *rig.Machine) {
	outside := m.Host("outside.test").HTTP(rig.Text("reached"))
	m.Env["TOKEN"] = "canary-variable"
	m.Write("site/index.html", "from-the-project\n")
	m.Write("site/secret", "canary-hidden")
	m.Write("redis.conf", "save 3600 1\nset-proc-title no\n")
	m.Write(devConfig, `{"dockerComposeFile": ["../compose.yaml", "extra.yaml"], "service": "app", "workspaceFolder": "/workspaces/${localWorkspaceFolderBasename}",
		"postCreateCommand": "printf 'INCR created\r\nQUIT\r\n' | nc db 6379"}`)
	marker := "sidecar-" + string(m.Engine)
	writeDev(m, "compose.yaml", `
services:
  app:
    image: BASE
    command: sleep infinity
    network_mode: service:db
    volumes: ["..:/workspaces:cached"]
    environment: ["DB=${DB_HOST:-db}", TOKEN]
  db:
    image: `+redisImage(t, m)+`
    command: /etc/redis.conf --dbfilename `+marker+`.rdb
    volumes: ["data:/data", "./redis.conf:/etc/redis.conf:ro", "/run/docker-test.sock:/var/run/docker.sock"]
    ports: ["6379:6379"]
  web:
    image: BASE
    depends_on: [db]
    expose: [8080]
    volumes: [./site:/site]
    environment: {LEAK: "${TOKEN}"}
    healthcheck: {test: [CMD-SHELL, "test -e /tmp/healthy", "false"]}
    command:
      - sh
      - -c
      - |
        { id -u; env; echo net=$$(ls /sys/class/net); printf 'PING\r\nQUIT\r\n' | nc db 6379; cat /site/secret
          wget -qO- -T 2 http://`+outside.Addr.String()+`/ || wget -qO- -T 2 http://outside.test/ || echo no-way-out; grep CapBnd /proc/self/status; } >/site/report 2>&1
        httpd -p 8080 -h /site; sleep 0.3; touch /tmp/healthy; echo healthy >>/site/report; exec sleep 1000
  unused: {image: not-there, profiles: [debug]}
volumes: {data: }
`)
	m.Write(".devcontainer/extra.yaml", "services:\n  web: {privileged: true, network_mode: host}\n")
	flags := []string{"--allow", "outside.test", "--hide", "site/secret"}
	result := devSh(m, askRedis+`echo created=$(ask $DB 'GET created') local=$(ask localhost PING); wget -qO- http://web:8080/ http://web:8080/report
		ls /workspaces/project/compose.yaml; env`, flags...).Run()
	result.ExpectStatus(0).ExpectStdoutContains("created=1 local=+PONG", "from-the-project", "net=lo\n", "+PONG\r", "no-way-out", "CapBnd:\t0000000000000000", "healthy").
		ExpectStderr("dropped privileged true (from .devcontainer/extra.yaml, service web)", "dropped network_mode host", "docker.sock", "sidecars db, web",
			"what the service web writes in /site is lost").
		ExpectAbsent("canary", "\n0\n", "writes in /etc/redis.conf")
	if outside.Contacts() != 0 || m.Exists("site/report") || len(rig.Running(marker)) > 0 {
		t.Error("a sidecar got out, wrote to the project or outlived its run")
	}

	// The data is kept, one run at a time has it, and sidecars go with a killed launcher.
	first := devSh(m, askRedis+`echo created=$(ask db 'GET created'); wget -qO- http://outside.test/; echo; echo waiting; read line`, flags...).Start()
	if said := first.Stdout.WaitFor("waiting"); !strings.Contains(said, "created=1\nreached") {
		t.Errorf("the second run saw %q", said)
	}
	devSh(m, askRedis+`ask db 'EXISTS created'`, flags...).Run().ExpectStdoutLines(":0").ExpectStderr("another run has the sidecars' data")
	if len(rig.Running(marker)) == 0 {
		t.Error("the first run's Redis cannot be seen")
	}
	first.Signal(syscall.SIGKILL)
	rig.WaitUntil(t, "the sidecars to go", func() bool { return len(rig.Running(marker)) == 0 })
	rig.WaitUntil(t, "their folders to go", func() bool { return m.Sh("ls -d ~/.local/state/agentbox/runs/*/devcontainer").Run().Status != 0 })
}

func TestASidecarThatFailsStopsTheRun(t *testing.T) {
	t.Parallel()
	m := devMachine(t)
	m.Write(devConfig, `{"dockerComposeFile": "compose.yaml", "service": "app"}`)
	writeDev(m, ".devcontainer/compose.yaml", "services:\n  app: {image: BASE}\n  db: {build: {dockerfile_inline: FROM BASE}, expose: [1], command: \"sh -c 'echo no password; exit 3'\"}\n")
	devSh(m, "echo started").Run().ExpectRefusal("the service db did not start", "status 3", "no password").ExpectAbsent("started\n")
}

func TestSidecarsFinishFirstStopAsToldAndKeepTheirData(t *testing.T) {
	t.Parallel()
	m, r := rig.New(t), newImageRegistry(t)
	m.Host("registry.test").HTTPS(r)
	r.push("1", testImage{Layers: [][]byte{imageLayer("etc/passwd=root:x:0:0::/root:/bin/sh\n", "root/history/log=seed\n")}})
	m.Write("uploads/.gitkeep", "")
	m.Write(".devcontainer/compose.yaml", strings.ReplaceAll(`
services:
  app: {image: IMAGE, volumes: ["out:/out", "history:/root/history"], depends_on: {job: {condition: service_completed_successfully}}}
  job:
    image: IMAGE
    volumes: ["out:/out", /unnamed, "../uploads:/uploads"]
    command: sh -c 'sleep 0.3; echo u >>/unnamed/log; echo b >>/uploads/log; cat /unnamed/log /uploads/log | xargs >/out/job'
  server:
    image: IMAGE
    volumes: ["out:/out"]
    expose: [8080-8081]
    stop_signal: usr1
    command: sh -c 'trap "echo stopped >/out/server; exit" USR1; httpd -p 8081 -h /out; sleep 1000 & wait'
`, "IMAGE", appImage))
	run := func(name string) rig.Result {
		m.Write(devConfig, `{"name": "`+name+`", "dockerComposeFile": "compose.yaml", "service": "app"}`)
		return devSh(m, `echo "[$(wget -qO- http://server:8081/job)]" $(cat /out/server ~/history/log); echo more >>~/history/log`).Run().ExpectStatus(0)
	}
	run("first").ExpectStdoutLines("[u b] seed\n")
	run("edited").ExpectStderr("building").ExpectStdoutLines("[u u b b] stopped seed more\n")
	m.Agentbox("devcontainer", "reset").OK()
	run("edited").ExpectStdoutContains("[u b b b]")
}

func TestARunWaitsForAHealthCheckAsLongAsItsTimingsSay(t *testing.T) {
	t.Parallel()
	m, r := rig.New(t), newImageRegistry(t)
	m.Host("registry.test").HTTPS(r)
	r.push("1", testImage{})
	m.Write(devConfig, `{"dockerComposeFile": "compose.yaml", "service": "app"}`)
	run := func(condition, check string) rig.Result {
		m.Write(".devcontainer/compose.yaml", strings.NewReplacer("IMAGE", appImage, "CONDITION", condition, "CHECK", check).Replace(`
services:
  app: {image: IMAGE, volumes: ["out:/out"], depends_on: {db: {condition: CONDITION}}}
  db: {image: IMAGE, volumes: ["out:/out"], command: sleep 1000, stop_signal: kill, healthcheck: {CHECK}}`))
		return devSh(m, "echo started; cat /out/checks").Run()
	}
	const brief = ", interval: 10ms, timeout: 40ms, retries: 2"
	run("service_healthy", "test: 'echo x >>/out/checks; test $$(wc -l </out/checks) = 3', interval: 1ms, retries: 1, start_period: 2m").ExpectStdoutLines("started\nx\nx\nx\n")
	run("service_healthy", "test: sleep 1000"+brief).ExpectRefusal("the service db", "health check still fails after 100ms").ExpectAbsent("started\n")
	run("service_started", "test: exit 1"+brief).ExpectStatus(0).ExpectStderr("going on without waiting for the service db")
}

func TestReadingADevcontainerShowsNothingOfAHiddenFile(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write(devConfig, `{"dockerComposeFile": "../compose.yaml", "service": "app"}`)
	m.Write("compose.yaml", `services: {app: {image: "app$KEY", extra_hosts: ["$KEY"]}}`)
	m.Write(".env", "KEY="+canary)
	m.Agentbox("devcontainer", "read", "--json").Run().ExpectStatus(0).ExpectStdoutContains("hidden from the box").ExpectAbsent(canary)
	m.Agentbox("trust", "--yes").Run().ExpectStatus(0).ExpectStdoutLines("  new      .env", "It uses the image app").ExpectAbsent(canary)
	m.Write("~/.config/agentbox/config.yaml", "readableRoots: ["+m.Path(".env")+"]\n")
	m.Agentbox("devcontainer", "read").Run().ExpectStdoutContains(canary)
}
