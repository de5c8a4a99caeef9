package journal

import (
	"os"

	"agentbox/launcher/pkg/safefs"
)

func (j *Journal) hasObject(entry Entry, side Side) bool {
	_, err := j.objects.Stat(objectName(entry.ID, side))
	return err == nil
}

// openVersion returns nil for a Version that is no file.
func (j *Journal) openVersion(entry Entry, side Side) (*safefs.Content, error) {
	version, object := entry.Version(side), objectName(entry.ID, side)
	if !version.IsFile() {
		return nil, nil
	}
	stat, err := j.objects.Stat(object)
	if err == nil {
		return j.objects.ReadContent(object, stat, false)
	}
	data, textErr := j.text.Read(version.Text, version.Size)
	if textErr != nil || SumData(data) != version.Sum {
		return nil, err
	}
	return &safefs.Content{Stat: safefs.NewStat(version.Kind, version.Perm, version.Size, version.Modified), Data: data}, nil
}

// Text returns the content of one side of an entry. It is nil for a large file, and for one that only the tree has.
func (j *Journal) Text(entry Entry, side Side) []byte {
	if entry.Version(side).Size > safefs.MaxInlineBytes || j.openObjects(os.O_RDONLY) != nil {
		return nil
	}
	content, _ := j.openVersion(entry, side)
	defer content.Close()
	if content == nil {
		return nil
	}
	return content.Data
}

// hasSameData recognises a large file whose modification time has changed, if the journal has that version too.
func (j *Journal) hasSameData(entry Entry, side Side, current *safefs.Content) bool {
	if version := entry.Version(side); current == nil || current.File == nil || version.Size != current.Stat.Size || version.Perm != current.Stat.Perm() {
		return false
	}
	stored, _ := j.openVersion(entry, side)
	defer stored.Close()
	return stored != nil && stored.SameData(current)
}
