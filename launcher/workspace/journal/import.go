package journal

import (
	"errors"
	"io"

	"agentbox/launcher/pkg/safefs"
)

// Import records a change that was made or deferred without a Journal, and assigns entry.ID.
// contents has the sides of entry whose content is known. Nothing is synced.
func (j *Journal) Import(entry Entry, contents map[Side]io.Reader) error {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if err := j.create(); err != nil {
		return err
	}
	j.lastID++
	entry.ID = j.lastID
	err := errors.Join(
		j.importContent(objectName(entry.ID, Before), &entry.Before, contents[Before]),
		j.importContent(objectName(entry.ID, After), &entry.After, contents[After]))
	if err != nil {
		return err
	}
	return j.appendRecords([]record{{Create: &entry}, {Done: []int{entry.ID}}}, false)
}

func (j *Journal) importContent(object string, version *Version, content io.Reader) error {
	if content == nil {
		return nil
	}
	if version.Size > 0 && version.Size <= safefs.MaxInlineBytes {
		data, err := io.ReadAll(io.LimitReader(content, version.Size))
		if err != nil {
			return err
		}
		version.Text = j.text.Reserve(version.Text, len(data))
		return j.text.Write(version.Text, data)
	}
	err := j.objects.WriteFile(object, version.Perm, content)
	if err == nil && j.owner != nil {
		err = j.objects.Chown(object, j.owner.UID, j.owner.GID)
	}
	if err != nil {
		return err
	}
	return j.objects.SetModified(object, version.Modified)
}
