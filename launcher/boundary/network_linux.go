package boundary

import (
	"net"
	"os"
	"strings"
)

func (f *Facts) measureLinks() error {
	links, err := net.Interfaces()
	for _, link := range links {
		if link.Flags&net.FlagUp != 0 && link.Flags&net.FlagLoopback == 0 {
			f.Links = append(f.Links, link.Name)
		}
	}
	return err
}

func hasDefaultRoute() bool {
	return anyRow("/proc/net/route", func(row []string) bool {
		return len(row) > 7 && row[0] != "lo" && row[7] == "00000000" // the mask
	}) || anyRow("/proc/net/ipv6_route", func(row []string) bool {
		return len(row) > 9 && row[9] != "lo" && row[1] == "00" // the prefix length
	})
}

func anyRow(path string, test func(row []string) bool) bool {
	table, _ := os.ReadFile(path)
	for line := range strings.Lines(string(table)) {
		if test(strings.Fields(line)) {
			return true
		}
	}
	return false
}
