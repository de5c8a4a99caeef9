package images

import (
	"archive/tar"
	"bytes"
	"cmp"
	_ "embed" // for the Dockerfile
	"errors"
	"io"
	"slices"

	"agentbox/launcher/plan"
	"agentbox/profiles"
)

//go:embed Dockerfile
var dockerfile string

// DefaultBase is also the Dockerfile's own default.
const DefaultBase = "node:26-bookworm-slim"

// Recipe builds the default image with a profile's additions. It sees no file of the project.
type Recipe struct {
	Base       string
	Dockerfile string
}

// Default returns the recipe for a profile.
func Default(build profiles.Build) Recipe {
	recipe := Recipe{Base: cmp.Or(build.Base, DefaultBase), Dockerfile: dockerfile}
	if len(build.Packages) > 0 {
		const install = `apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends -- "$@" && rm -rf /var/lib/apt/lists/*`
		recipe.Dockerfile += RunInstruction(append([]string{"/bin/sh", "-c", install, "-"}, slices.Compact(slices.Sorted(slices.Values(build.Packages)))...)...)
	}
	recipe.Dockerfile += build.Dockerfile
	return recipe
}

// Name is what engines and the store call a Plan's image.
func Name(image string, build profiles.Build) string {
	if image == plan.ImageDefault {
		return Default(build).Tag()
	}
	return image
}

// Tag comes from the recipe's content, so a changed recipe is never stale.
func (r Recipe) Tag() string { return "agentbox-default:" + hashed(r.Base + "\n" + r.Dockerfile)[:16] }

// Context is the build context, as a tar archive. It holds the roots that the host trusts, in PEM.
func (r Recipe) Context(roots []byte) (io.Reader, error) {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	return &archive, errors.Join(
		PackText(writer, "Dockerfile", r.Dockerfile),
		PackText(writer, "build/apt.conf", `Acquire::https::CAInfo "/usr/local/share/agentbox/roots.pem";`+"\n"),
		PackText(writer, "build/roots.pem", string(roots)),
		writer.Close(),
	)
}
