package container

import (
	"archive/tar"
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"agentbox/devcontainer/source"
	"agentbox/images"
	"agentbox/launcher/disk"
	"agentbox/launcher/fspath"
	"agentbox/launcher/message"
)

// maxWritable bounds the folders that become mounts.
const maxWritable = 200

// Account is an image's user, whose part the box's user takes.
type Account struct {
	Name, Home, Shell string
	uid               int
	groups            []int
}

// census is what an image says about who may write where.
type census struct {
	passwd, group [][]string
	musl, glibc   bool
	// folders lists those that someone other than root can write, parents first.
	folders []folderOwner
}

type folderOwner struct {
	path     string
	uid, gid int
	mode     int64
}

func takeCensus(ctx context.Context, from shelf, image string) (c census, err error) {
	err = from.WithFiles(ctx, image, func(files images.Files) error {
		return files.Walk(ctx, func(header *tar.Header, content io.Reader) (err error) {
			switch name := path.Join("/", header.Name); {
			case name == "/etc/passwd":
				c.passwd, err = readTable(content, 7)
			case name == "/etc/group":
				c.group, err = readTable(content, 4)
			case strings.HasPrefix(name, "/lib/ld-musl-"):
				c.musl = true
			case strings.HasPrefix(path.Base(name), "ld-linux") && strings.Contains(name, "-linux-gnu/"):
				c.glibc = true
			case header.Typeflag == tar.TypeDir && (header.Uid != 0 || header.Mode&0o022 != 0):
				c.folders = append(c.folders, folderOwner{name, header.Uid, header.Gid, header.Mode})
			}
			return err
		})
	})
	return c, err
}

func readTable(content io.Reader, columns int) (rows [][]string, err error) {
	text, err := disk.ReadAll(content, source.MaxFile)
	for line := range strings.Lines(string(text)) {
		if row := strings.Split(strings.TrimSpace(line), ":"); len(row) == columns {
			rows = append(rows, row)
		}
	}
	return rows, err
}

// account finds NAME or UID, with or without :GROUP.
func (c census) account(user string) (Account, error) {
	user, _, _ = strings.Cut(cmp.Or(user, "0"), ":")
	at := slices.IndexFunc(c.passwd, func(row []string) bool { return row[0] == user || row[2] == user })
	if at < 0 {
		if uid, err := strconv.Atoi(user); err == nil || user == "root" {
			return Account{Shell: "/bin/sh", uid: uid}, nil
		}
		return Account{}, message.WithFix(fmt.Errorf("the image has no user %q", user), "create the user in the image, or correct remoteUser or containerUser")
	}
	row := c.passwd[at]
	account := Account{Name: row[0], Home: path.Clean(row[5]), Shell: row[6]}
	if !strings.HasSuffix(account.Shell, "sh") {
		account.Shell = "/bin/sh"
	}
	account.uid, _ = strconv.Atoi(row[2])
	for _, group := range c.group {
		if gid, _ := strconv.Atoi(group[2]); group[2] == row[3] || slices.Contains(strings.Split(group[3], ","), account.Name) {
			account.groups = append(account.groups, gid)
		}
	}
	return account, nil
}

// canWrite gives root only what everyone has: the box is never root, and cannot keep a copy of everything.
func (a Account) canWrite(f folderOwner) bool {
	return f.mode&0o002 != 0 || a.uid != 0 && (f.uid == a.uid || f.mode&0o020 != 0 && slices.Contains(a.groups, f.gid))
}

// writable lists the topmost folders that a may write and that the box can give it.
func (c census) writable(a Account, place Place) []string {
	var top []string
	for _, folder := range c.folders {
		if len(top) < maxWritable && a.canWrite(folder) && !place.covers(folder.path) && !isTemporary(folder.path) &&
			!fspath.WithinAny(folder.path, top) {
			top = append(top, folder.path)
		}
	}
	return top
}

// serviceAccount finds whom a sidecar's entry point would become after starting as root: the owner of its data.
func (c census) serviceAccount(user string, volumes []string) (Account, error) {
	account, err := c.account(user)
	if err != nil || account.uid != 0 {
		return account, err
	}
	for _, under := range append(slices.Clone(volumes), "/data", "/var/lib", "/opt") {
		for _, folder := range c.folders {
			if folder.uid != 0 && fspath.Within(folder.path, path.Clean(under)) && !fspath.Within(folder.path, "/var/lib/apt") {
				return c.account(strconv.Itoa(folder.uid))
			}
		}
	}
	return account, nil
}
