package gitdir

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/launcher/fspath"
)

// Operation is the files of a merge, rebase or the like that has stopped
// half-way, by their names in the git directory.
type Operation map[string][]byte

// operationRefs are refs to git, and so are files only where refs are.
func operationRefs() []string {
	return []string{"CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD", "MERGE_AUTOSTASH"}
}

func operationFiles() []string {
	return append(operationRefs(), "MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "SQUASH_MSG", "rebase-merge", "rebase-apply", "sequencer")
}

// Operation is empty when nothing is under way.
func (r *Repo) Operation(ctx context.Context) (Operation, error) {
	host, operation := hostFiles(r.GitDir), Operation{}
	if r.refsNeedGit() {
		list, err := r.Git(ctx, "", append([]string{"for-each-ref", "--include-root-refs", "--format=%(refname) %(objectname)"}, operationRefs()...)...)
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(list) {
			name, id, _ := strings.Cut(strings.TrimSpace(line), " ")
			operation[name] = []byte(id + "\n")
		}
	}
	for _, name := range names(host, ".") {
		if !slices.Contains(operationFiles(), name) {
			continue
		}
		err := filepath.WalkDir(filepath.Join(r.GitDir, name), func(path string, entry fs.DirEntry, err error) error {
			if name := path[len(host)+1:]; err == nil && entry.Type().IsRegular() {
				operation[name], err = readFile(host, name, maxRefsBytes)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return operation, nil
}

// part is one of operationFiles, with all that is in it.
func (o Operation) part(top string) Operation {
	part := maps.Clone(o)
	maps.DeleteFunc(part, func(name string, _ []byte) bool { return !fspath.Within(name, top) })
	return part
}

func (o Operation) sum() string { return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", o))) }

// SetOperation replaces what is under way with what Operation once gave.
func (r *Repo) SetOperation(ctx context.Context, operation Operation) error {
	for _, top := range operationFiles() {
		if err := r.setPart(ctx, top, operation.part(top)); err != nil {
			return err
		}
	}
	return nil
}

func (r *Repo) setPart(ctx context.Context, top string, part Operation) (err error) {
	switch id := strings.TrimSpace(string(part[top])); {
	case !r.refsNeedGit() || !slices.Contains(operationRefs(), top):
		err = errors.Join(os.RemoveAll(filepath.Join(r.GitDir, top)), skeleton(part).writeFiles(r.GitDir))
	case id == "":
		_, err = r.Git(ctx, "", "update-ref", "--no-deref", "-d", top)
	default:
		_, err = r.Git(ctx, "", "update-ref", "--no-deref", top, id)
	}
	return err
}

// copyOperation lets a box finish what the host began, such as a merge with conflicts.
func (m *member) copyOperation(ctx context.Context, files skeleton) error {
	operation, err := m.repo.Operation(ctx)
	maps.Copy(files, operation)
	m.Operations = map[string]string{}
	for _, top := range operationFiles() {
		if part := operation.part(top); len(part) > 0 {
			m.Operations[top] = part.sum()
		}
	}
	return err
}

// endOperations ends on the host what the box has finished or aborted.
func (p *pass) endOperations(ctx context.Context) error {
	for top, started := range p.Operations {
		if !p.aligned || p.damaged || p.boxHas(top) {
			continue
		}
		now, err := p.repo.Operation(ctx)
		if err == nil && now.part(top).sum() == started {
			err = p.setHostOperationPart(ctx, now, top, nil)
		}
		if err != nil {
			return err
		}
		delete(p.Operations, top)
	}
	return nil
}

// importOperations carries a stopped merge or pick, which is only ids. A rebase's to-do list can hold commands.
func (p *pass) importOperations(ctx context.Context) error {
	if p.boxHas("rebase-merge") || p.boxHas("rebase-apply") || p.boxHas("sequencer") {
		p.note("the box ended in the middle of a rebase or a series of picks; the steps that were left are not carried over")
	}
	for _, name := range []string{"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"} {
		ids := p.readIDs(name)
		if name != "MERGE_HEAD" {
			ids = ids[:min(len(ids), 1)]
		}
		if _, fromHost := p.Operations[name]; fromHost || !p.aligned || len(ids) == 0 {
			continue
		}
		host, err := p.repo.Operation(ctx)
		refused, importErr := p.importEach(ctx, slices.Clone(ids))
		if err = errors.Join(err, importErr); err == nil && len(refused) == 0 && len(host[name]) == 0 {
			err = p.setHostOperationPart(ctx, host, name, Operation{name: []byte(strings.Join(ids, "\n") + "\n")})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
