package native

import (
	"fmt"
	"math"
	"runtime"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"agentbox/launcher/engine/native/abi"
)

// Offsets in the kernel's seccomp_data, on a little-endian machine.
const (
	offsetNumber = 0
	offsetArch   = 4
	offsetArgs   = 16
)

type instructions = []unix.SockFilter

// compileSeccomp turns a profile into BPF. Runs of allowed numbers become one
// comparison each, which keeps the filter quick to load and to run.
func compileSeccomp(profile *specs.LinuxSeccomp) (*unix.SockFprog, error) {
	native, err := abi.Of(runtime.GOARCH)
	if err != nil {
		return nil, err
	}
	var verdicts []uint32 // by number; 0 stands for the default
	var conditional instructions
	for _, rule := range profile.Syscalls {
		for _, name := range rule.Names {
			number, known := native.Numbers[name]
			if !known {
				continue
			}
			verdicts = append(verdicts, make([]uint32, max(0, number+1-len(verdicts)))...)
			if len(rule.Args) == 0 {
				verdicts[number] = verdict(rule.Action, rule.ErrnoRet)
				continue
			}
			block, err := conditionalRule(uint32(number), rule)
			if err != nil {
				return nil, fmt.Errorf("seccomp rule for %s: %w", name, err)
			}
			conditional = append(conditional, block...)
		}
	}

	// ENOSYS for other ABIs and newer calls lets C libraries fall back.
	unknown := ret(unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS))
	program := instructions{load(offsetArch), jump(unix.BPF_JEQ, native.AuditID, 1, 0), unknown, load(offsetNumber)}
	program = append(program, conditional...)
	for number, action := range verdicts {
		if number+1 < len(verdicts) && verdicts[number+1] == action {
			continue
		}
		if action == 0 {
			action = verdict(profile.DefaultAction, profile.DefaultErrnoRet)
		}
		program = append(program, jump(unix.BPF_JGT, uint32(number), 1, 0), ret(action))
	}
	program = append(program, unknown)
	return &unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}, nil
}

// conditionalRule handles one comparison of an argument with a 32-bit value,
// and falls through with the call's number loaded again.
func conditionalRule(number uint32, rule specs.LinuxSyscall) (instructions, error) {
	arg := rule.Args[0]
	if len(rule.Args) > 1 || arg.Value > math.MaxUint32 || arg.ValueTwo > math.MaxUint32 {
		return nil, fmt.Errorf("unsupported condition %v", rule.Args)
	}
	low, value := offsetArgs+8*uint32(arg.Index), uint32(arg.Value)
	// The kernel reads these arguments as 32 bits, so a set high half must never match.
	narrow := instructions{load(low + 4), jump(unix.BPF_JEQ, 0, 0, 3), load(low)}
	var test instructions
	switch arg.Op {
	case specs.OpEqualTo:
		test = append(narrow, jump(unix.BPF_JEQ, value, 0, 1))
	case specs.OpNotEqual:
		test = append(narrow, jump(unix.BPF_JEQ, value, 1, 0))
	case specs.OpLessThan:
		test = append(narrow, jump(unix.BPF_JGE, value, 1, 0))
	case specs.OpGreaterThan:
		test = append(narrow, jump(unix.BPF_JGT, value, 0, 1))
	case specs.OpMaskedEqual:
		mask := unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: value}
		test = instructions{load(low), mask, jump(unix.BPF_JEQ, uint32(arg.ValueTwo), 0, 1)}
	default:
		return nil, fmt.Errorf("unsupported comparison %s", arg.Op)
	}
	test = append(test, ret(verdict(rule.Action, rule.ErrnoRet)), load(offsetNumber))
	return append(instructions{jump(unix.BPF_JEQ, number, 0, uint8(len(test)))}, test...), nil
}

func verdict(action specs.LinuxSeccompAction, errno *uint) uint32 {
	switch {
	case action == specs.ActAllow:
		return unix.SECCOMP_RET_ALLOW
	case errno != nil:
		return unix.SECCOMP_RET_ERRNO | uint32(*errno)
	default:
		return unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	}
}

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func jump(test uint16, value uint32, ifTrue, ifFalse uint8) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: ifTrue, Jf: ifFalse}
}

func ret(action uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action}
}
