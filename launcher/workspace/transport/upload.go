package transport

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"

	"agentbox/launcher/pkg/safefs"
)

// Upload fills a Server's directory in one stream, before any box uses it. produce calls send for each
// directory, file and link, with a path relative to that directory. The result describes the copies, in that order.
// send fails if content cannot be read, and the upload then fails too, unless the file has only shrunk.
func Upload(dial Dial, produce func(send func(path string, content *safefs.Content) error) error) (stats []safefs.Stat, err error) {
	var produceErr error
	entryCount := 0
	err = dial.call(opUpload, func(out encoder) {
		produceErr = produce(func(path string, content *safefs.Content) error {
			entryCount++
			out.putBool(true)
			out.putString(path)
			out.putStat(content.Stat)
			if err := out.putContent(content); !errors.Is(err, safefs.ErrChanged) {
				return err
			}
			return nil
		})
		out.putBool(false)
		out.putStatus(produceErr)
	}, func(in *decoder) error {
		stats = make([]safefs.Stat, entryCount)
		for i := range stats {
			stats[i] = in.getStat()
		}
		return nil
	})
	return stats, cmp.Or(produceErr, err)
}

func (s *Server) receiveUpload(in *decoder, out encoder) (respond func(), err error) {
	root, err := safefs.Open(s.dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	var stats []safefs.Stat
	var readOnlyDirs []fileVersion
	for in.getBool() {
		name, stat := in.getPath(), in.getStat()
		created, err := receiveEntry(root, name, stat, in)
		if err != nil {
			return nil, err
		} else if stats = append(stats, created); stat.Kind() == safefs.Directory && stat.Perm()&0o700 != 0o700 {
			readOnlyDirs = append(readOnlyDirs, fileVersion{name, stat})
		}
	}
	err = in.getStatus()
	for _, dir := range slices.Backward(readOnlyDirs) {
		err = cmp.Or(err, root.Chmod(dir.name, dir.stat.Perm()))
	}
	if err == nil {
		err = os.WriteFile(path.Join(s.dir, UploadMarker), getBootID(), 0o600)
	}
	return func() { out.putStats(stats) }, err
}

// receiveEntry keeps the inode of a file that exists, as it may be mounted already.
func receiveEntry(root *safefs.Root, name string, stat safefs.Stat, in *decoder) (safefs.Stat, error) {
	content := &safefs.Content{Stat: stat}
	if !isLarge(stat) {
		content.Data = in.getData(stat)
	} else {
		content.Stat.Mode |= 0o600
	}
	if in.err != nil {
		return stat, in.err
	} else if stat.Kind() == safefs.Directory {
		return stat, cmp.Or(root.Mkdir(name), root.Chmod(name, stat.Perm()|0o700))
	}
	created, err := root.Create(name, content)
	if safefs.Missing(err) && root.Mkdir(path.Dir(name)) == nil {
		created, err = root.Create(name, content)
	} else if errors.Is(err, fs.ErrExist) {
		created, err = root.Overwrite(name, content)
	}
	if err != nil || !isLarge(stat) {
		return created, err
	}
	file, err := os.OpenFile(root.Abs(name), os.O_WRONLY, 0)
	if err != nil {
		return stat, err
	}
	in.getChunks(file, stat.Size, nil)
	if err := errors.Join(in.err, file.Close(), root.Chmod(name, stat.Perm()), root.SetModified(name, stat.Modified)); err != nil {
		return stat, err
	}
	return root.Stat(name)
}
