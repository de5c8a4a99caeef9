package docker

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"

	"agentbox/launcher/engine"
	"agentbox/launcher/message"
	"agentbox/profiles"
)

func resources(limits profiles.Limits) container.Resources {
	wanted := container.Resources{Memory: limits.Memory, MemorySwap: limits.Memory, CPUQuota: int64(limits.CPUs * 100_000)}
	if limits.Pids > 0 {
		wanted.PidsLimit = &limits.Pids
	}
	return wanted
}

// confirmLimits catches a limit that the daemon dropped, of which it only warns.
func (b *box) confirmLimits(ctx context.Context, limits profiles.Limits) error {
	created, err := b.ContainerInspect(ctx, b.name)
	if err != nil {
		return err
	}
	return checkKept(limits, created.HostConfig.Resources)
}

func (f flavour) checkLimits(limits profiles.Limits) error {
	if f.unlimited {
		return checkKept(limits, container.Resources{})
	}
	return nil
}

func checkKept(limits profiles.Limits, got container.Resources) error {
	var dropped string
	switch {
	case limits.Memory > 0 && got.Memory == 0:
		dropped = engine.LimitMemory
	case limits.CPUs > 0 && got.CPUQuota == 0:
		dropped = engine.LimitCPUs
	case limits.Pids > 0 && (got.PidsLimit == nil || *got.PidsLimit == 0):
		dropped = engine.LimitPids
	default:
		return nil
	}
	return &engine.CannotLimit{Limit: dropped, Cause: message.WithFix(errors.New("the daemon has no cgroup for it"),
		"see the warnings of `docker info` (a rootless daemon needs systemd and cgroup v2), or take the limit out")}
}

// outOfMemory asks the daemon's event log, which outlasts the container.
func (b *box) outOfMemory() error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	now := time.Now()
	kills, ended := b.Events(ctx, events.ListOptions{
		Since: "1", Until: strconv.FormatInt(now.Unix(), 10) + now.Format(".000000000"),
		Filters: filters.NewArgs(filters.Arg("container", b.name), filters.Arg("event", "oom")),
	})
	select {
	case <-kills:
		return engine.ErrOutOfMemory
	case <-ended: //nolint:errcheck // io.EOF, or a failure that leaves the cause of the exit unknown
		return nil
	}
}
