package supply

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"agentbox/images"
	"agentbox/launcher/engine"
	"agentbox/launcher/engine/docker"
	"agentbox/launcher/engine/kubernetes"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
	"agentbox/profiles"
)

// Images is the two places where images are kept.
type Images struct {
	store  images.Store
	docker docker.Engine
}

// NewImages reports builds and pulls to progress.
func NewImages(dirs profiles.Dirs, progress io.Writer) Images {
	return Images{images.Store{Dir: dirs.Cache, Progress: images.Progress{To: progress}}, docker.Engine{Cache: dirs.Cache, Progress: progress}}
}

// ForNative gets a Plan's image into the store. Docker builds the default image if need be.
func (s Images) ForNative(ctx context.Context, p *plan.Plan) (*images.Held, error) {
	name := images.Name(p.Image, p.Build)
	if p.Image == plan.ImageDefault && !s.store.Has(name) {
		if err := docker.Check(ctx); err != nil {
			return nil, message.WithFix(fmt.Errorf("the default image is built with Docker or Podman, once\n%w", err),
				"or use `--image host`, or an image from a registry")
		}
		if err := s.docker.Provide(ctx, p); err != nil {
			return nil, err
		}
	}
	return s.Find(ctx, name)
}

// Find looks in the store, then in Docker, then in the registry. A copy from
// Docker follows its tag there for as long as the daemon answers.
func (s Images) Find(ctx context.Context, name string) (*images.Held, error) {
	stored := s.store.Hold(name)
	if stored != nil && (stored.From != images.FromDocker || images.LocalOnly(name)) {
		return stored, nil
	}
	local, notLocal := s.docker.Find(ctx, name)
	if stored != nil {
		if notLocal != nil || local.ID == stored.ID {
			return stored, nil
		}
		stored.Release()
	}
	if notLocal != nil {
		return s.store.Pull(ctx, name)
	}
	held, err := s.store.Add(ctx, name, local)
	if err != nil {
		return nil, fmt.Errorf("cannot take %q from Docker: %w", name, err)
	}
	return held, nil
}

// Version identifies the image of a Plan whose box has started, or is "".
func (s Images) Version(ctx context.Context, p *plan.Plan, box engine.Box) string {
	name := images.Name(p.Image, p.Build)
	switch {
	case p.Image == plan.ImageHost:
		release, _ := os.ReadFile("/etc/os-release")
		_, system, _ := strings.Cut(string(release), `PRETTY_NAME="`)
		system, _, _ = strings.Cut(system, `"`)
		return system
	case p.Engine == plan.EngineNative:
		if held := s.store.Hold(name); held != nil {
			defer held.Release()
			return held.ID
		}
	case p.Engine == plan.EngineKubernetes:
		return kubernetes.ImageID(box)
	case p.Engine == plan.EngineDocker:
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		local, _ := s.docker.Find(ctx, name)
		return local.ID
	}
	return ""
}
