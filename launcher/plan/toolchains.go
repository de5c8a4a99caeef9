package plan

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/launcher/fspath"
)

// managers are version managers whose shims need the manager's whole folder,
// and which keep no credentials in it.
var managers = []string{".pyenv", ".rbenv", ".nodenv", ".goenv", ".jenv", ".asdf", ".volta", ".sdkman", "mise", ".linuxbrew"}

// prefixParts are what programs in PREFIX/bin need of PREFIX. Its other
// entries (etc, credentials.toml, a project's sources) stay out.
var prefixParts = []string{"lib", "lib64", "libexec", "include", "share", "pyvenv.cfg", "ssl", "boot", "jmods", "release"}

// toolchainVariables point at toolchains, or pick their version.
var toolchainVariables = []string{"GOROOT", "JAVA_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "PYENV_ROOT", "PYENV_VERSION", "RBENV_ROOT", "VOLTA_HOME", "ASDF_DATA_DIR", "VIRTUAL_ENV", "CONDA_PREFIX"}

// toolchains collects what the programs on the caller's PATH need.
type toolchains struct {
	plan        *Plan
	home        string
	boxWritable []string
}

func (p *Plan) addToolchains(host Host, boxWritable []string) {
	t := toolchains{plan: p, home: fspath.Resolve(host.Dirs.Home), boxWritable: boxWritable}
	// The caller's own install folders are read-only here, so the box gets one of its own.
	installs := filepath.Join(p.User.Home, ".installed")
	p.Set("GOBIN", installs+"/bin")
	p.Set("CARGO_INSTALL_ROOT", installs)
	p.Set("NPM_CONFIG_PREFIX", installs)
	p.inherit(host, toolchainVariables...)

	var path []string
	for _, dir := range filepath.SplitList(cmp.Or(host.Env["PATH"], DefaultPath)) {
		if dir = filepath.Clean(dir); filepath.IsAbs(dir) && !slices.Contains(path, dir) {
			path = append(path, dir)
			t.addPathDir(dir, host.Env["RUSTUP_HOME"])
		}
	}
	p.Set("PATH", strings.Join(append(path, installs+"/bin"), ":"))
}

// AddProgram shows the caller's program at path in the host image, with what it needs to run.
func (p *Plan) AddProgram(path string, host Host) {
	t := toolchains{plan: p, home: fspath.Resolve(host.Dirs.Home), boxWritable: []string{p.Workspace}}
	t.addProgram(path)
}

func (t toolchains) addPathDir(dir, rustupHome string) {
	if dir == "/usr/local/bin" {
		t.followLinks(dir)
	}
	if inSystem(dir) || t.untrusted(dir) {
		return
	}
	real, err := filepath.EvalSymlinks(dir)
	if err != nil || t.untrusted(real) {
		return
	}
	t.addFolder(real)
	if real != dir && !t.plan.shows(dir) {
		t.mount(real, dir)
	}
	if !inManager(real) {
		t.followLinks(real)
	}
	if fspath.Exists(filepath.Join(real, "rustup")) {
		rustup := fspath.Resolve(cmp.Or(rustupHome, filepath.Join(real, "../../.rustup")))
		t.show(rustup)
		t.plan.Set("RUSTUP_HOME", rustup)
	}
}

// addFolder shows a folder of programs and its installation.
func (t toolchains) addFolder(dir string) {
	prefix := filepath.Dir(dir)
	switch {
	case inManager(dir):
		t.show(managerRoot(dir))
	case filepath.Base(dir) == ".bin" && filepath.Base(prefix) == "node_modules":
		t.show(prefix)
	case filepath.Base(dir) != "bin" || prefix == t.home || prefix == "/":
		t.show(dir)
	case fspath.Exists(prefix+"/pkg/tool") && fspath.Exists(prefix+"/VERSION"), fspath.Exists(prefix + "/lib/jvm.cfg"): // Go, a JDK
		t.show(prefix)
	case filepath.Base(prefix) == ".local": // its share folder is every application's private data
		t.show(dir)
		t.show(prefix + "/lib")
	default:
		t.show(dir)
		for _, part := range prefixParts {
			t.show(filepath.Join(prefix, part))
		}
	}
}

// followLinks adds the programs that links in dir lead to, as npm, pipx and installers make them.
func (t toolchains) followLinks(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Type() == fs.ModeSymlink {
			t.addProgram(filepath.Join(dir, entry.Name()))
		}
	}
}

// addProgram shows each link on the way to a program, and the program's installation.
func (t toolchains) addProgram(path string) {
	if target, err := os.Readlink(path); err == nil && !strings.Contains(target, "/") && t.plan.shows(path) {
		return // to a neighbour
	}
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
		return
	}
	for hops := 0; hops < 8 && !t.untrusted(path); hops++ {
		dir := fspath.Resolve(filepath.Dir(path))
		path = filepath.Join(dir, filepath.Base(path))
		packages, _, inPackage := strings.Cut(path, "/node_modules/")
		switch {
		case t.plan.shows(path):
		case inPackage:
			t.show(packages + "/node_modules")
		case filepath.Base(dir) == "bin":
			t.addFolder(dir)
		default:
			t.show(path)
		}
		target, err := os.Readlink(path)
		if err != nil {
			return
		}
		if path = target; !filepath.IsAbs(target) {
			path = filepath.Join(dir, target)
		}
	}
}

// untrusted reports whether a box may have written path.
func (t toolchains) untrusted(path string) bool {
	return fspath.WithinAny(path, t.boxWritable)
}

// show mounts path unless it is a link, is there already, or holds more than programs.
func (t toolchains) show(path string) {
	if t.plan.shows(path) || t.untrusted(path) {
		return
	}
	if info, err := os.Lstat(path); err == nil && (info.IsDir() || info.Mode().IsRegular()) {
		t.mount(path, path)
	}
}

func (t toolchains) mount(source, target string) {
	for _, private := range []string{t.home, t.plan.Workspace, "/tmp", "/var/tmp", "/etc", "/run"} {
		if fspath.Within(private, source) || fspath.Within(private, target) {
			return
		}
	}
	if fspath.Within(source, "/mnt/c") { // WSL puts dozens of Windows folders on PATH
		return
	}
	kind := System
	if fspath.Within(source, t.home) {
		kind = Bind
	}
	t.plan.Mounts = append(t.plan.Mounts, Mount{Kind: kind, Source: source, Target: target, Why: "toolchain"})
}

// shows reports whether the host's path is already there in the box.
func (p *Plan) shows(path string) bool {
	return inSystem(path) || slices.ContainsFunc(p.Mounts, func(m Mount) bool { return m.Source == m.Target && fspath.Within(path, m.Target) })
}

func inManager(dir string) bool { return managerRoot(dir) != "/" }

func managerRoot(dir string) string {
	for dir != "/" && !slices.Contains(managers, filepath.Base(dir)) {
		dir = filepath.Dir(dir)
	}
	return dir
}
