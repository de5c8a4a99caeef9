package supply

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"agentbox/images"
	"agentbox/launcher/engine/docker"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
	"agentbox/profiles"
)

// imageJob readies an image for the engine that a run with the same flags would use.
type imageJob struct {
	Images
	plan.Plan
}

func newImageJob(ctx context.Context, flags profiles.Flags, progress io.Writer) (*imageJob, error) {
	dirs, err := plan.UserDirs()
	if err != nil {
		return nil, err
	}
	profile, err := profiles.Load(dirs, ".", flags)
	if err != nil {
		return nil, err
	}
	if err := CleanPath(profile); err != nil {
		return nil, err
	}
	job := &imageJob{NewImages(dirs, progress), plan.Plan{Build: profile.Build}}
	job.Engine, job.Image, err = Choose(ctx, profile)
	if err == nil && job.Engine != plan.EngineNative && job.Engine != plan.EngineDocker {
		err = message.WithFix(fmt.Errorf("the %s engine keeps no images here", job.Engine), "add `--engine native` or `--engine docker`")
	}
	return job, err
}

// BuildImage builds the default image with the profile's additions, and returns its name.
func BuildImage(ctx context.Context, flags profiles.Flags, fresh bool, progress io.Writer) (string, error) {
	flags.Image = plan.ImageDefault
	job, err := newImageJob(ctx, flags, progress)
	if err != nil {
		return "", err
	}
	if fresh {
		err = job.docker.Rebuild(ctx, images.Default(job.Build))
	} else if job.Engine == plan.EngineDocker {
		err = job.docker.Provide(ctx, &job.Plan)
	}
	if err == nil && job.Engine == plan.EngineNative {
		err = release(job.ForNative(ctx, &job.Plan))
	}
	return images.Name(job.Image, job.Build), err
}

// PullImage fetches what a registry has now under the reference in flags, or else the profile's.
func PullImage(ctx context.Context, flags profiles.Flags, progress io.Writer) (string, error) {
	job, err := newImageJob(ctx, flags, progress)
	switch {
	case err != nil:
		return "", err
	case slices.Contains([]string{plan.ImageHost, plan.ImageDefault, plan.ImageDevcontainer}, job.Image):
		return "", message.WithFix(fmt.Errorf("the %s image is in no registry", job.Image), "name a reference; `agentbox image build` makes the default image")
	case job.Engine == plan.EngineNative:
		return job.Image, release(job.store.Pull(ctx, job.Image))
	}
	if err := job.docker.Pull(ctx, job.Image); err != nil {
		return "", err
	}
	if stored := job.store.Hold(job.Image); stored != nil {
		stored.Release()
		err = release(job.refreshCopy(ctx))
	}
	return job.Image, err
}

// refreshCopy keeps the store from lagging behind Docker.
func (j *imageJob) refreshCopy(ctx context.Context) (*images.Held, error) {
	local, err := j.docker.Find(ctx, j.Image)
	if err != nil {
		return nil, err
	}
	return j.store.Add(ctx, j.Image, local)
}

func release(held *images.Held, err error) error {
	if err == nil {
		held.Release()
	}
	return err
}

// ListedImage is an image that an engine can run with no download.
type ListedImage struct {
	Engine string `json:"engine"`
	images.Image
}

// ListImages lists the store's images, and Docker's if it answers.
func ListImages(ctx context.Context) ([]ListedImage, error) {
	dirs, err := plan.UserDirs()
	if err != nil {
		return nil, err
	}
	list := []ListedImage{}
	for _, image := range (images.Store{Dir: dirs.Cache}).List() {
		image.Env = nil
		list = append(list, ListedImage{plan.EngineNative, image})
	}
	inDocker, _ := docker.List(ctx)
	for _, image := range inDocker {
		list = append(list, ListedImage{plan.EngineDocker, image})
	}
	slices.SortStableFunc(list, func(a, b ListedImage) int { return strings.Compare(a.Name, b.Name) })
	return list, nil
}

// RemoveImages takes images out of the store. Docker's are Docker's to remove.
func RemoveImages(names []string) error {
	dirs, err := plan.UserDirs()
	if err != nil {
		return err
	}
	for _, name := range names {
		if !(images.Store{Dir: dirs.Cache}).Remove(name) {
			err = errors.Join(err, message.WithFix(fmt.Errorf("the native engine has no image %q", name), "see `agentbox image list`; remove Docker's with `docker rmi`"))
		}
	}
	return err
}
