package plan

import (
	"debug/elf"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"agentbox/launcher/fspath"
	"agentbox/launcher/message"
)

// Binary is a Linux build of agentbox. A build with cgo needs its loader and C
// library, which an image may lack.
type Binary struct {
	Path string
	// Loader is the loader's content.
	Loader    string
	Libraries []string
}

func thisBinary() (Binary, error) {
	path, err := os.Executable()
	if err != nil {
		return Binary{}, err
	}
	return Binary{Path: fspath.Resolve(path)}, nil
}

// ForLinux completes b with what it needs in an image that is not the host's.
func (b Binary) ForLinux() (Binary, error) {
	if runtime.GOOS != "linux" {
		return b.linuxTwin()
	}
	program, err := elf.Open(b.Path)
	if err != nil {
		return b, err
	}
	defer program.Close()
	index := slices.IndexFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
	if index < 0 {
		return b, nil
	}
	written, err := io.ReadAll(program.Progs[index].Open())
	if err != nil {
		return b, err
	}
	loader := fspath.Resolve(strings.TrimRight(string(written), "\x00"))
	content, err := os.ReadFile(loader)
	if err != nil {
		return b, err
	}
	// glibc has no switch against this file, through which an image would run its code in init.
	b.Loader = strings.ReplaceAll(string(content), "/etc/ld.so.preload\x00", strings.Repeat("\x00", len("/etc/ld.so.preload\x00")))
	needed, err := program.ImportedLibraries()
	if err != nil {
		return b, err
	}
	for _, name := range needed {
		path, err := loadedLibrary(name, loader)
		if err != nil {
			return b, message.WithFix(err, "build agentbox with CGO_ENABLED=0")
		}
		b.Libraries = append(b.Libraries, path)
	}
	return b, nil
}

// loadedLibrary looks for name in the folders that this process has loaded code from.
func loadedLibrary(name, loader string) (string, error) {
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return "", err
	}
	folders := []string{filepath.Dir(loader)}
	for line := range strings.Lines(string(maps)) {
		if start := strings.IndexByte(line, '/'); start >= 0 && strings.Contains(line[start:], ".so") {
			folders = append(folders, filepath.Dir(strings.TrimSpace(line[start:])))
		}
	}
	for _, folder := range folders {
		if path := filepath.Join(folder, name); fspath.Exists(path) {
			return path, nil
		}
	}
	return "", fmt.Errorf("cannot find %s, which this build of agentbox needs inside the box", name)
}

// linuxTwin finds the Linux build that lies beside a macOS one, or in its libexec.
func (b Binary) linuxTwin() (Binary, error) {
	name := "agentbox-linux-" + runtime.GOARCH
	twin := filepath.Join(filepath.Dir(b.Path), name)
	if packaged := filepath.Join(filepath.Dir(b.Path), "../libexec", name); !fspath.Exists(twin) && fspath.Exists(packaged) {
		twin = packaged
	}
	program, err := elf.Open(twin)
	if err == nil {
		return Binary{Path: fspath.Resolve(twin)}, program.Close()
	}
	cause := fmt.Errorf("the box needs a Linux build of agentbox at %q", twin)
	if fspath.Exists(twin) {
		cause = fmt.Errorf("%q is not a Linux program: %w", twin, err)
	}
	return b, message.WithFix(cause, "in a clone, run `CGO_ENABLED=0 GOOS=linux go build -o %s ./cmd/agentbox`", twin)
}

// IsPartOfInit reports whether a path in the box is init, or the loader or a library beside it.
func (p *Plan) IsPartOfInit(target string) bool {
	return target == p.Init[0] || len(p.Init) > 1 && filepath.Dir(target) == filepath.Dir(p.Init[0])
}

// InitEnv is laid over the image's variables, to keep the image's code out of an init that has a loader.
func (p *Plan) InitEnv() []string {
	if len(p.Init) == 1 {
		return nil
	}
	return []string{"LD_PRELOAD=", "LD_AUDIT="}
}

// addBinary shows agentbox in the box, on PATH, and sets Init.
func (p *Plan) addBinary(b Binary) {
	const onPath, libDir = BinDir + "/agentbox", OwnDir + "/lib"
	if b.Loader == "" {
		p.Init = []string{onPath}
		p.Mounts = append(p.Mounts, Mount{Kind: Bind, Source: b.Path, Target: onPath, Why: "init"})
		return
	}
	p.Init = []string{libDir + "/ld.so", "--library-path", libDir, libDir + "/agentbox"}
	p.Mounts = append(p.Mounts, Mount{Kind: Bind, Source: b.Path, Target: libDir + "/agentbox", Why: "init"})
	p.Files = append(p.Files, File{Path: libDir + "/ld.so", Executable: true, Content: b.Loader})
	for _, library := range b.Libraries {
		p.Mounts = append(p.Mounts, Mount{Kind: System, Source: fspath.Resolve(library), Target: libDir + "/" + filepath.Base(library), Why: "init's library"})
	}
	p.Files = append(p.Files, File{Path: onPath, Executable: true, Content: "#!/bin/sh\nexec " + strings.Join(p.Init, " ") + ` "$@"` + "\n"})
}
