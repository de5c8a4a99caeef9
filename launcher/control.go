package launcher

import (
	"context"
	"errors"
	"net"
	"net/http"
	"syscall"
	"time"

	"agentbox/launcher/gateway"
	"agentbox/launcher/inside/link"
	"agentbox/profiles"
)

// serveControl lets the caller's other commands reach this run. The socket lies in the run's folder, which no box sees.
func (r *run) serveControl(context.Context) error {
	listener, err := link.ListenAt(r.record.ControlSocket())
	if err != nil {
		return err
	}
	r.control.HandleFunc("GET /report", r.serveReport)
	r.control.HandleFunc("POST /stop", r.serveStop)
	r.control.HandleFunc("POST /exec", r.serveExec)
	r.control.HandleFunc("POST /flush", r.serveFlush)
	server := &http.Server{Handler: r.control, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }()
	r.stops = append(r.stops, func() { _ = server.Close() })
	return nil
}

var errStopped = errors.New("the run was ended by `agentbox stop`")

func (r *run) serveStop(http.ResponseWriter, *http.Request) {
	r.abort(&Ending{128 + int(syscall.SIGTERM), errStopped})
}

// serveExec passes one command on to init, in the run's folder and environment.
func (r *run) serveExec(w http.ResponseWriter, request *http.Request) {
	r.serveFlush(w, request)
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	socket, ok := conn.(*net.UnixConn)
	if _, err := conn.Write([]byte{0}); err != nil || !ok {
		return
	}
	r.box.Init().Forward(link.OverSocket(socket), func(command *link.Command) {
		own := r.command()
		command.Env, command.Dir, command.Main = own.Env, own.Dir, false
		if len(command.Argv) == 0 {
			command.Argv = link.AsBytes([]string{"/bin/sh", "-c", `exec "${SHELL:-/bin/sh}"`})
		}
	})
}

// serveGrants lets `agentbox allow` change the gateway.
func (r *run) serveGrants(running *gateway.Gateway) {
	handle := func(what string, grant func(value string) error) {
		r.control.HandleFunc("POST /network/"+what, func(w http.ResponseWriter, request *http.Request) {
			if err := grant(request.FormValue("value")); err != nil {
				http.Error(w, err.Error(), http.StatusForbidden)
			}
		})
	}
	handle("allow", func(value string) error {
		host, err := profiles.ParseHostPattern(value)
		if err == nil {
			err = r.profile.Managed.CheckHost(host)
		}
		if err != nil {
			return err
		}
		return running.Allow(host)
	})
	handle("publish", func(value string) error {
		var port profiles.PublishedPort
		if err := port.UnmarshalText([]byte(value)); err != nil {
			return err
		}
		return running.Publish(port)
	})
}
