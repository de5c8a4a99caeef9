package profiles

import (
	"fmt"
	"slices"
	"strings"
)

// Summary introduces a named profile.
type Summary struct {
	Name  string `json:"name"`
	Layer Layer  `json:"layer"`
	// Description is the comment on the file's first line.
	Description string `json:"description"`
}

// List gives the built-in profiles and then the user's.
func List(dirs Dirs) []Summary {
	var summaries []Summary
	for _, name := range profileNames(dirs) {
		summary := Summary{Name: name, Layer: LayerBuiltIn}
		data, err := builtIn.ReadFile("builtin/" + name + ".yaml")
		if !slices.Contains(builtInNames(), name) {
			summary.Layer = LayerUser
			data, err = readFile(userProfilePath(dirs, name))
		}
		first, _, _ := strings.Cut(strings.TrimPrefix(string(data), "\ufeff"), "\n")
		if err != nil {
			summary.Description = fmt.Sprintf("(unreadable: see `agentbox profile check --profile %s`)", name)
		} else if comment, ok := strings.CutPrefix(first, "#"); ok {
			summary.Description = strings.TrimSpace(comment)
		}
		summaries = append(summaries, summary)
	}
	return summaries
}
