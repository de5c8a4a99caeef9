package gitdir

import "agentbox/launcher/workspace/gitdir/gitindex"

// Resume replaces Prepare for a run whose box has outlived the process that prepared it.
// It keeps the private directories as they are, so Watch reconciles what changed in between.
func (p *Private) Resume(mapStat StatMapper) error {
	stored, err := load(p.options.Run)
	if err != nil {
		return err
	}
	for _, m := range stored.members {
		m.stagedByBox = map[string]string{}
		for _, planned := range p.members {
			if planned.repo.Top == m.repo.Top {
				m.user, m.target, m.ownerDiffers = planned.user, planned.target, planned.ownerDiffers
				m.hiddenNames, m.isHiddenName, m.mapStat = planned.hiddenNames, planned.isHiddenName, mapStat
				m.copyInfo(skeleton{}, &gitindex.Index{}) // sets hostExcludes
			}
		}
	}
	p.members = stored.members
	return nil
}
