package integration

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"agentbox/integration/rig"
)

// imageRegistry has one repository, "app". A test can put something in the way of its answers.
type imageRegistry struct {
	t        testing.TB
	backend  http.Handler
	inTheWay atomic.Pointer[func(http.ResponseWriter, *http.Request) (answered bool)]
}

func newImageRegistry(t testing.TB) *imageRegistry {
	return &imageRegistry{t: t, backend: registry.New(registry.Logger(log.New(io.Discard, "", 0)))}
}

func (r *imageRegistry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if first := r.inTheWay.Load(); first == nil || !(*first)(w, request) {
		r.backend.ServeHTTP(w, request)
	}
}

// answer serves the paths that end in suffix with handler, until the next call.
func (r *imageRegistry) answer(suffix string, handler http.HandlerFunc) {
	first := func(w http.ResponseWriter, request *http.Request) bool {
		matches := strings.HasSuffix(request.URL.Path, suffix)
		if matches {
			handler(w, request)
		}
		return matches
	}
	r.inTheWay.Store(&first)
}

const registryLogin = "ada:canary-password"

// private asks for a token, which it gives for registryLogin.
func (r *imageRegistry) private(scheme string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		user, password, _ := request.BasicAuth()
		switch {
		case request.URL.Path == "/token" && user+":"+password == registryLogin:
			fmt.Fprint(w, `{"token": "granted"}`)
		case request.Header.Get("Authorization") == "Bearer granted":
			r.ServeHTTP(w, request)
		default:
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="%s://%s/token",service="test"`, scheme, request.Host))
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
}

func logInTo(m *rig.Machine, host string) {
	m.Write("~/.docker/config.json", fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte(registryLogin))))
}

func (r *imageRegistry) send(method, path, mediaType string, content []byte) oci.Descriptor {
	sum := digest.FromBytes(content)
	request := httptest.NewRequest(method, "/v2/app/"+strings.ReplaceAll(path, "DIGEST", sum.String()), bytes.NewReader(content))
	request.Header.Set("Content-Type", mediaType)
	response := httptest.NewRecorder()
	if r.backend.ServeHTTP(response, request); response.Code != http.StatusCreated {
		r.t.Fatalf("%s %s: %d %s", method, path, response.Code, response.Body)
	}
	return oci.Descriptor{MediaType: mediaType, Digest: sum, Size: int64(len(content))}
}

func (r *imageRegistry) blob(mediaType string, content []byte) oci.Descriptor {
	return r.send(http.MethodPost, "blobs/uploads/?digest=DIGEST", mediaType, content)
}

func (r *imageRegistry) manifest(tag, mediaType string, document any) oci.Descriptor {
	return r.send(http.MethodPut, "manifests/"+tag, mediaType, r.json(document))
}

func (r *imageRegistry) json(document any) []byte {
	text, err := json.Marshal(document)
	rig.Check(r.t, err)
	return text
}

// testImage is BusyboxImage with more layers.
type testImage struct {
	Layers [][]byte
	Zstd   bool
	// Spoil changes the image once its layers are in the registry.
	Spoil func(*oci.Image, *oci.Manifest)
}

type pushed struct {
	oci.Descriptor
	LastLayer oci.Descriptor
}

func (r *imageRegistry) push(tag string, image testImage) pushed {
	busybox, err := os.ReadFile(rig.Cache("images", "busybox.tar"))
	rig.Need(r.t, err, "run `.ci/install images` as root")
	config := oci.Image{OS: "linux", Architecture: runtime.GOARCH, RootFS: oci.RootFS{Type: "layers"}}
	config.Config.Env = []string{"PATH=/opt/tool:/bin", "FROM_IMAGE=yes"}
	manifest := oci.Manifest{SchemaVersion: 2, MediaType: oci.MediaTypeImageManifest}
	for i, layer := range append([][]byte{busybox}, image.Layers...) {
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, digest.FromBytes(layer))
		config.History = append(config.History, oci.History{CreatedBy: "the test"})
		manifest.Layers = append(manifest.Layers, r.blob(r.compress(layer, image.Zstd && i > 0)))
	}
	if image.Spoil != nil {
		image.Spoil(&config, &manifest)
	}
	manifest.Config = r.blob(oci.MediaTypeImageConfig, r.json(config))
	return pushed{r.manifest(tag, manifest.MediaType, manifest), manifest.Layers[len(manifest.Layers)-1]}
}

func (r *imageRegistry) compress(layer []byte, withZstd bool) (mediaType string, content []byte) {
	if withZstd {
		zstd := exec.Command(rig.Program(r.t, "zstd"))
		zstd.Stdin = bytes.NewReader(layer)
		content, err := zstd.Output()
		rig.Check(r.t, err)
		return oci.MediaTypeImageLayerZstd, content
	}
	var packed bytes.Buffer
	zipper, _ := gzip.NewWriterLevel(&packed, gzip.HuffmanOnly)
	_, _ = zipper.Write(layer)
	rig.Check(r.t, zipper.Close())
	return oci.MediaTypeImageLayerGzip, packed.Bytes()
}

// imageLayer holds entries written "link->target", "file=text" or "folder/". The files are root's alone, and the folders uid 1000's.
func imageLayer(entries ...string) []byte {
	var layer bytes.Buffer
	writer := tar.NewWriter(&layer)
	for _, entry := range entries {
		if name, to, isLink := strings.Cut(entry, "->"); isLink {
			_ = writer.WriteHeader(&tar.Header{Name: name, Linkname: to, Typeflag: tar.TypeSymlink})
			continue
		}
		name, text, isFile := strings.Cut(entry, "=")
		if !isFile {
			_ = writer.WriteHeader(&tar.Header{Name: name, Typeflag: tar.TypeDir, Mode: 0o755, Uid: 1000})
			continue
		}
		_ = writer.WriteHeader(&tar.Header{Name: name, Size: int64(len(text)), Mode: 0o700})
		_, _ = io.WriteString(writer, text)
	}
	_ = writer.Close()
	return layer.Bytes()
}

// saying is an image whose /version holds text.
func saying(text string) testImage { return testImage{Layers: [][]byte{imageLayer("version=" + text)}} }
