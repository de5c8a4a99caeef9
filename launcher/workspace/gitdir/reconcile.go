package gitdir

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"

	"agentbox/launcher/fspath"
)

// pass is one reconciliation of a member.
type pass struct {
	*member
	root *os.Root
	// live is set while the box runs: only then do the host's changes go in.
	live bool

	box, host Refs
	// packedStamp is of the box's packed-refs, from before it was read.
	packedStamp string
	// damaged means that the box's refs cannot be taken at their word: they
	// may add to the host's history, and do nothing else.
	damaged bool

	toHost, toBox []RefChange
	toKeep        []KeptRef
	// lastMoves gives the place of each ref's latest move in Summary.Refs. confirm keeps it true.
	lastMoves map[string]int
	// forward holds moves that are known to leave no commit behind.
	forward map[step]bool
	// aligned means that both sides will have the same commit checked out.
	aligned bool
	// staged means that the box's objects have been linked for host git.
	staged bool
}

// reconcile makes one pass. It returns an error only if trying again may help.
func (m *member) reconcile(ctx context.Context, live bool) error {
	root, err := m.openBox()
	if err != nil {
		m.Retain = true
		m.note("the private git directory cannot be opened: %v", err)
		return nil
	}
	defer root.Close()
	p := &pass{member: m, root: root, live: live}
	if live {
		p.verifyHiddenPaths(ctx)
	}
	p.readBox()
	if p.host, err = m.repo.Refs(ctx); err != nil {
		return err
	}
	p.confirm()
	if err = p.decide(ctx); err == nil {
		err = p.carryOut(ctx)
	}
	return errors.Join(err, m.save())
}

func (p *pass) carryOut(ctx context.Context) error {
	if err := p.moveIndexOut(ctx); err != nil {
		// The checked-out branch must not move ahead of the index.
		p.holdBack("the index could not be updated", p.host.affectsCheckout)
		return errors.Join(err, p.moveRefsOut(ctx))
	}
	if err := p.moveRefsOut(ctx); err != nil {
		return err
	}
	if err := p.endOperations(ctx); err != nil {
		return err
	}
	if !p.live {
		return p.finish(ctx)
	}
	if p.damaged || p.Adopted || p.outboundOnly {
		return nil
	}
	if err := p.moveIndexIn(ctx); err != nil {
		return err
	}
	return p.moveRefsIn()
}

func (p *pass) readBox() {
	if p.base == nil {
		p.base, _ = parsePacked(p.baseText, p.repo.hash().Size()) // if it is corrupt, so is the box's copy
		p.base[head], p.baseText = p.Head, nil
	}
	p.packedStamp = stampOf(p.root.Lstat("packed-refs"))
	scan := scanRefs(p.root, p.root, p.repo.hash().Size())
	var err error
	p.box, err = scan.all()
	// Git itself never removes either of these.
	asMade := bytes.HasPrefix(scan.packed, []byte(packedHeader)) && p.boxHas("objects/info/alternates")
	p.damaged = err != nil || len(scan.broken) > 0 || !p.Adopted && !asMade
	if !p.damaged {
		return
	}
	for name, value := range p.base {
		if p.box[name] == "" || fspath.WithinAny(name, scan.broken) {
			p.box[name] = value
		}
	}
	if !p.live {
		p.Retain = true
		p.note("the box damaged its git directory, so only new commits were taken from it")
	}
}

func (p *pass) boxHas(name string) bool {
	_, err := p.root.Lstat(name)
	return err == nil
}

// shared reports whether a ref means the same on both sides. Others, such as
// refs/replace, could change what the host sees, and are only kept.
func shared(name string) bool {
	return name == head || fspath.WithinAny(name, []string{"refs/heads", "refs/tags", "refs/remotes", "refs/notes"}) && strings.Count(name, "/") > 1
}

func ignored(name string) bool {
	return name == stashRef || fspath.WithinAny(name, []string{"refs/bisect", "refs/rewritten", "refs/worktree", "refs/prefetch"})
}

// decide compares each ref three ways: base, box and host.
func (p *pass) decide(ctx context.Context) error {
	if !p.live {
		p.addWorktreeHeads()
	}
	var changed, ids []string
	for _, name := range p.differing() {
		switch box := p.box[name]; {
		case ignored(name), name != head && (isSymbolic(box) || isSymbolic(p.host[name])):
		case box == p.base[name]:
			p.sendIn(name)
		default:
			if changed = append(changed, name); box != "" && !isSymbolic(box) {
				ids = append(ids, box)
			}
		}
	}
	refused, err := p.importEach(ctx, ids)
	if err != nil {
		return err
	}
	elsewhere := p.repo.checkedOutElsewhere(ctx)
	var steps []step
	for _, name := range changed {
		if from, to := p.atRisk(RefChange{Name: name, Old: p.host[name], New: p.box[name]}), p.box[name]; from != "" && to != "" && !isSymbolic(to) && refused[to] == nil {
			steps = append(steps, step{from, to})
		}
	}
	p.forward = p.repo.fastForwards(ctx, steps)
	for _, name := range changed {
		if why := refused[p.box[name]]; why != nil {
			p.refuse(name, why)
		} else {
			p.decideRef(ctx, name, elsewhere)
		}
	}
	p.align()
	return nil
}

// differing lists the refs that the two sides do not agree on, and makes all others the base.
func (p *pass) differing() []string {
	var names []string
	for _, refs := range []Refs{p.box, p.host, p.base} {
		for name, value := range refs {
			if p.box[name] != p.host[name] {
				names = append(names, name)
			} else if value != p.box[name] || value != p.base[name] {
				p.base.set(name, p.box[name])
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (p *pass) decideRef(ctx context.Context, name string, elsewhere []string) {
	base, box, host := p.base[name], p.box[name], p.host[name]
	// A host that was rewound has not merely fallen behind.
	ahead := func() bool {
		return p.repo.isAncestor(ctx, host, box) && (host == base || !p.repo.isAncestor(ctx, host, base))
	}
	switch {
	case !shared(name):
		p.keep(name, "refs of this kind are not carried over")
	case slices.Contains(elsewhere, name):
		p.keep(name, "another worktree has it checked out")
	case p.damaged && (name == head || host != "" && !ahead()):
		p.keep(name, "the box damaged its git directory")
	case box == "" && p.box[head] == symbolic+name:
		// Deleting the checked-out branch is never what anyone meant.
	case host == base || ahead():
		p.toHost = append(p.toHost, p.describe(ctx, RefChange{Name: name, Old: host, New: box}))
	case box == "" || p.repo.isAncestor(ctx, box, host):
		p.sendIn(name)
	default:
		p.keep(name, "the host changed it too")
	}
}

func (p *pass) sendIn(name string) {
	if shared(name) {
		p.toBox = append(p.toBox, RefChange{Name: name, Old: p.box[name], New: p.host[name]})
	}
}

// refuse gives up on a ref. While the box runs, it may still put things right.
func (p *pass) refuse(name string, why error) {
	if !p.live {
		p.Retain = true
		p.note("%s was not carried over: %v", name, why)
	}
}

// align leaves both HEADs alone unless they will end up the same, as the
// indexes can be merged only if they are about the same commit.
func (p *pass) align() {
	box, host := p.box.after(p.toBox), p.host.after(p.toHost)
	if p.aligned = box[head] == host[head] && box.Commit() == host.Commit(); p.aligned {
		return
	}
	if p.box[head] != p.base[head] && p.box[head] != p.host[head] && !p.live {
		p.note("the box had %s checked out, which the files may show; the host's HEAD was left alone", strings.TrimPrefix(p.box[head], symbolic))
	}
	p.holdBack("its branch could not be carried over", func(c RefChange) bool {
		return c.Name == head || c.New == "" && symbolic+c.Name == p.host[head]
	})
}

func (refs Refs) affectsCheckout(c RefChange) bool {
	return c.Name == head || symbolic+c.Name == refs[head]
}

func (p *pass) holdBack(why string, held func(RefChange) bool) {
	p.toHost = slices.DeleteFunc(p.toHost, func(c RefChange) bool {
		if held(c) {
			p.keep(c.Name, why)
		}
		return held(c)
	})
}

func (refs Refs) set(name, value string) {
	if value == "" {
		delete(refs, name)
	} else {
		refs[name] = value
	}
}

func (refs Refs) after(changes []RefChange) Refs {
	if len(changes) > 0 {
		refs = maps.Clone(refs)
	}
	for _, c := range changes {
		refs.set(c.Name, c.New)
	}
	return refs
}
