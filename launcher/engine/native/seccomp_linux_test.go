package native

import (
	"encoding/binary"
	"runtime"
	"slices"
	"testing"
	"unsafe"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"agentbox/launcher/engine/native/abi"
	"agentbox/launcher/engine/oci"
)

// allows reads the profile as the OCI spec defines it.
func allows(profile *specs.LinuxSeccomp, name string, arg uint64) bool {
	return slices.ContainsFunc(profile.Syscalls, func(rule specs.LinuxSyscall) bool {
		if rule.Action != specs.ActAllow || !slices.Contains(rule.Names, name) {
			return false
		}
		if len(rule.Args) == 0 {
			return true
		}
		want := rule.Args[0]
		return want.Op == specs.OpEqualTo && arg == want.Value || want.Op == specs.OpLessThan && arg < want.Value ||
			want.Op == specs.OpMaskedEqual && arg&want.Value == want.ValueTwo
	})
}

func TestFilterAgreesWithTheProfile(t *testing.T) {
	profile, err := oci.Seccomp()
	if err != nil {
		t.Fatal(err)
	}
	filter, err := compileSeccomp(profile)
	if err != nil {
		t.Fatal(err)
	}
	program, _ := bpf.Disassemble(unsafe.Slice((*bpf.RawInstruction)(unsafe.Pointer(filter.Filter)), filter.Len))
	machine, err := bpf.NewVM(program)
	if err != nil {
		t.Fatal(err)
	}
	native, _ := abi.Of(runtime.GOARCH)
	names := map[int]string{}
	for name, number := range native.Numbers {
		names[number] = name
	}
	allowed := func(auditID uint32, number int, arg uint64) bool {
		var data []byte // this machine loads big-endian words
		for _, word := range []uint32{uint32(number), auditID, 0, 0, uint32(arg), uint32(arg >> 32)} {
			data = binary.BigEndian.AppendUint32(data, word)
		}
		result, err := machine.Run(data)
		return err == nil && uint32(result) == unix.SECCOMP_RET_ALLOW
	}

	args := []uint64{0, 1, 8, unix.AF_ALG, unix.AF_VSOCK, 1<<32 | unix.AF_VSOCK, unix.CLONE_NEWUSER, unix.CLONE_VM, 0xffffffff}
	for number := range 600 {
		for _, arg := range args {
			name := names[number]
			if got, want := allowed(native.AuditID, number, arg), allows(profile, name, arg); got != want {
				t.Errorf("call %d (%s) with %#x: allowed is %v, want %v", number, name, arg, got, want)
			}
		}
	}
	if allowed(unix.AUDIT_ARCH_I386, unix.SYS_READ, 0) || allowed(native.AuditID, 1<<30|unix.SYS_READ, 0) {
		t.Error("a 32-bit call is allowed")
	}
}

// A call that a table spells otherwise than the profile would be denied.
func TestEachTableHasWhatAProgramNeedsToStart(t *testing.T) {
	profile, err := oci.Seccomp()
	if err != nil {
		t.Fatal(err)
	}
	for arch, auditID := range map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64} {
		table, err := abi.Of(arch)
		if err != nil || table.AuditID != auditID {
			t.Errorf("%s has the id %#x (%v)", arch, table.AuditID, err)
		}
		for _, name := range []string{"execveat", "newfstatat", "openat", "pread64", "prlimit64", "rt_sigaction", "rseq"} {
			if _, known := table.Numbers[name]; !known || !allows(profile, name, 0) {
				t.Errorf("%s is denied on %s", name, arch)
			}
		}
	}
}
