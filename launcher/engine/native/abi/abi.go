// Package abi numbers the system calls of the architectures that boxes run on.
// It parses only the table that is asked for, so other starts pay nothing.
package abi

//go:generate ./extract amd64 arm64

import (
	"embed"
	"fmt"
	"strconv"
	"strings"
)

//go:embed *.txt
var tables embed.FS

// auditIDs are what seccomp calls each architecture.
var auditIDs = map[string]uint32{"amd64": 0xc000003e, "arm64": 0xc00000b7}

// ABI is one architecture's system calls.
type ABI struct {
	AuditID uint32
	Numbers map[string]int
}

// Of takes an architecture by Go's name for it.
func Of(arch string) (ABI, error) {
	table, err := tables.ReadFile(arch + ".txt")
	if err != nil {
		return ABI{}, fmt.Errorf("the native engine has no seccomp filter for %s", arch)
	}
	abi := ABI{auditIDs[arch], make(map[string]int, 512)}
	for line := range strings.Lines(string(table)) {
		number, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		if abi.Numbers[name], err = strconv.Atoi(number); err != nil {
			return ABI{}, err
		}
	}
	return abi, nil
}
