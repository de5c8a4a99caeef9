package gitdir

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"agentbox/launcher/message"
)

const (
	stashRef = "refs/stash"
	stashLog = "logs/" + stashRef
	// maxLogEntries bounds how many of a reflog's last entries are read.
	maxLogEntries = 1000
)

type logEntry struct{ id, message string }

func (p *pass) readLog(name string) []logEntry {
	text, _ := readFile(p.root, name, maxTextBytes)
	return parseLog(string(text), p.repo.hash().Size())
}

func parseLog(text string, idSize int) []logEntry {
	var entries []logEntry
	for line := range strings.Lines(text) {
		fields, message, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		if ids := strings.SplitN(fields, " ", 3); len(ids) == 3 && isID(ids[1], idSize) {
			entries = append(entries, logEntry{ids[1], message})
		}
	}
	return entries[max(0, len(entries)-maxLogEntries):]
}

func logIDs(entries []logEntry) []string {
	var ids []string
	for _, entry := range entries {
		ids = append(ids, entry.id)
	}
	return ids
}

// autostashFiles name the commit that holds the uncommitted work while a merge or rebase has stopped.
func autostashFiles() []string {
	return []string{"MERGE_AUTOSTASH", "rebase-merge/autostash", "rebase-apply/autostash"}
}

// readStashLog returns the stash's reflog in the files format. With useGit, git is asked for it.
func (r *Repo) readStashLog(ctx context.Context, useGit bool) []byte {
	text, _ := readFile(hostFiles(r.CommonDir), stashLog, maxTextBytes)
	if !useGit {
		return text
	}
	log, _ := r.Git(ctx, "", "log", "--walk-reflogs", "--format=%H %gn <%ge> %ct +0000%x09%gs", stashRef, "--")
	previous := strings.Repeat("00", r.hash().Size())
	for _, line := range slices.Backward(strings.Split(log, "\n")) {
		text = append(text, previous+" "+line+"\n"...)
		previous, _, _ = strings.Cut(line, " ")
	}
	return text
}

// copyStash adds the host's stash to files, without the entries that have a hidden
// file, and sets its ref in refs accordingly. It comes after copyOperation.
func (m *member) copyStash(ctx context.Context, objects *objectReader, files skeleton, refs *refScan) error {
	idSize, hostTip := m.repo.hash().Size(), refs.findValue(stashRef)
	none := strings.Repeat("00", idSize)
	tip := ""
	for line := range strings.Lines(string(m.repo.readStashLog(ctx, m.repo.refsNeedGit() && hostTip != ""))) {
		for _, entry := range parseLog(line, idSize) {
			m.Stashes = append(m.Stashes, entry.id)
			if visible, err := m.checkStash(objects, entry.id); err != nil {
				return err
			} else if visible {
				_, rest, _ := strings.Cut(line, " ")
				files[stashLog], tip = append(files[stashLog], cmp.Or(tip, none)+" "+rest...), entry.id
			}
		}
	}
	if hostTip != tip && isID(hostTip, idSize) {
		if visible, err := m.checkStash(objects, hostTip); err != nil {
			return err
		} else if !visible {
			all, _ := refs.all() // As in packedText, refs after a corrupt line are dropped.
			all.set(stashRef, tip)
			*refs = refScan{loose: all, idSize: idSize}
		}
	}
	// An autostash stays even with a hidden file: without it, finishing the operation would discard the user's changes.
	for _, name := range autostashFiles() {
		for id := range strings.FieldsSeq(string(files[name])) {
			m.Stashes = append(m.Stashes, id)
			if _, err := m.checkStash(objects, id); err != nil {
				return err
			}
		}
	}
	return nil
}

// ownStashes include an autostash, which has the only copy of what it took out of the working tree.
func (p *pass) ownStashes() []logEntry {
	entries := p.readLog(stashLog)
	for _, name := range autostashFiles() {
		for _, id := range p.readIDs(name) {
			entries = append(entries, logEntry{id, "autostash"})
		}
	}
	return slices.DeleteFunc(entries, func(e logEntry) bool { return slices.Contains(p.Stashes, e.id) })
}

// importStashes puts the box's own stashes on the host's stack. It never takes one off.
func (p *pass) importStashes(ctx context.Context) error {
	entries := p.ownStashes()
	if len(entries) == 0 {
		return nil
	}
	refused, err := p.importEach(ctx, logIDs(entries))
	if err != nil {
		return err
	}
	present, _ := p.repo.Git(ctx, "", "rev-list", "--walk-reflogs", stashRef, "--") // fails if there is no stash
	for _, entry := range entries {
		err := refused[entry.id]
		if err == nil && !strings.Contains(present, entry.id) {
			_, err = p.repo.Git(ctx, "", "update-ref", "--create-reflog", "-m", message.Text(entry.message)+" ", stashRef, entry.id+"^{commit}")
		}
		switch {
		case err != nil && temporary(err):
			return err
		case err != nil:
			p.refuse("the stash "+entry.id, err)
		case !slices.Contains(p.Summary.Stashes, entry.id):
			p.Summary.Stashes = append(p.Summary.Stashes, entry.id)
		}
	}
	return nil
}
