package record

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// reserveBytes is room for a result, the summaries and a report of the usual size.
const reserveBytes = 128 << 10

func (r *Run) reserveFile() string { return filepath.Join(r.Dir, "reserve") }

// Reserve sets room aside, so that the run's end can be recorded on a disk that it has filled.
func (r *Run) Reserve() {
	if os.WriteFile(r.reserveFile(), make([]byte, reserveBytes), 0o600) != nil {
		r.FreeReserve()
	}
}

// FreeReserve gives that room back.
func (r *Run) FreeReserve() { _ = unix.Unlink(r.reserveFile()) }

// The report that is owed is noted as a link, which can be removed on a full disk.
func (r *Run) owedLink() string { return filepath.Join(r.Dir, "report.owed") }

// OweReport notes that whoever settles the run must write its report to path.
func (r *Run) OweReport(path string) error { return os.Symlink(path, r.owedLink()) }

// OwedReport is "" if no report was asked for, or once it is written.
func (r *Run) OwedReport() string {
	path, _ := os.Readlink(r.owedLink())
	return path
}

// Reported keeps a later attempt at settling from replacing the report of a newer run.
func (r *Run) Reported() { _ = unix.Unlink(r.owedLink()) }
