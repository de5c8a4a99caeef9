package gitdir

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"agentbox/launcher/disk"
	"agentbox/launcher/fspath"
)

const maxLFSBytes = 64 << 30

// lfsObjects takes lfs.storage from the user alone, as a repository's own config could name any folder.
func (r *Repo) lfsObjects() string {
	if storage := r.user.Get("lfs", "", "storage"); storage != "" {
		return fspath.From(r.CommonDir, storage+"/objects")
	}
	return filepath.Join(r.CommonDir, "lfs/objects")
}

// importLFS copies the large files that the host lacks, if they match their names.
func (p *pass) importLFS() error {
	for _, first := range names(p.root, "lfs/objects") {
		for _, second := range names(p.root, "lfs/objects/"+first) {
			for _, id := range names(p.root, "lfs/objects/"+first+"/"+second) {
				if !isID(id, sha256.Size) || fspath.Taken(filepath.Join(p.repo.lfsObjects(), id[:2], id[2:4], id)) {
					continue
				}
				if err := p.copyLFS(filepath.Join(id[:2], id[2:4], id)); err != nil && temporary(err) {
					return err
				} else if err != nil {
					p.refuse("the LFS object "+id, err)
				}
			}
		}
	}
	return nil
}

func (p *pass) copyLFS(name string) error {
	source, info, err := openRegular(p.root, "lfs/objects/"+name)
	if err != nil {
		return err
	}
	defer source.Close()
	if info.Size() > maxLFSBytes {
		return errors.New("it is larger than 64 GiB")
	}
	path := filepath.Join(p.repo.lfsObjects(), name)
	partial := path + "." + p.run.ID
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.Create(partial)
	if err != nil {
		return err
	}
	defer os.Remove(partial)
	sum := sha256.New()
	_, err = io.CopyN(io.MultiWriter(file, sum), source, info.Size())
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if hex.EncodeToString(sum.Sum(nil)) != filepath.Base(name) {
		return errors.New("its content does not match its name")
	}
	return errors.Join(os.Rename(partial, path), disk.SyncDir(filepath.Dir(path)))
}

func (r *Repo) pushesLFS() bool {
	hook, _ := readFile(hostFiles(r.hooksPath()), "pre-push", maxLineBytes)
	return strings.Contains(string(hook), "git lfs pre-push")
}

// writeLFSHook keeps a push from the box from leaving its large files behind.
func (m *member) writeLFSHook() error {
	if !m.repo.pushesLFS() || !fspath.Taken(m.repo.lfsObjects()) {
		return nil
	}
	// git-lfs checks out what it borrows, but uploads only what is in its own store.
	hook := fmt.Sprintf(`#!/bin/sh
store=$(git rev-parse --git-common-dir)/lfs
mkdir -p "$store" && cp -Rns %s "$store" 2>/dev/null
git lfs pre-push "$@"
`, m.borrowedLFS())
	return os.WriteFile(filepath.Join(m.boxPath(m.name), "hooks/pre-push"), []byte(hook), 0o777)
}
