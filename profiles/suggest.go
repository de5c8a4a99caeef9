package profiles

import (
	"fmt"
	"strings"
)

// suggest names the choice that was probably meant, or else all of them.
func suggest(typed string, choices []string) string {
	if choice, ok := closest(typed, choices); ok {
		return fmt.Sprintf("did you mean %q?", choice)
	}
	return "use one of " + strings.Join(choices, ", ")
}

func closest(typed string, choices []string) (string, bool) {
	typed = strings.ToLower(typed[:min(len(typed), 100)])
	best, least := "", 2+len(typed)/5
	for _, choice := range choices {
		lower := strings.ToLower(choice)
		distance := editDistance(typed, lower)
		if len(typed) > 3 && (strings.HasPrefix(lower, typed) || strings.HasPrefix(typed, lower)) {
			distance = min(distance, 1)
		}
		if distance < least {
			best, least = choice, distance
		}
	}
	return best, best != ""
}

// editDistance counts insertions, deletions, changes and swaps of neighbours.
func editDistance(a, b string) int {
	rows := make([][]int, len(a)+1)
	for i := range rows {
		rows[i] = make([]int, len(b)+1)
		for j := range rows[i] {
			switch {
			case i == 0 || j == 0:
				rows[i][j] = i + j
			case a[i-1] == b[j-1]:
				rows[i][j] = rows[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				rows[i][j] = 1 + min(rows[i-1][j], rows[i][j-1], rows[i-2][j-2])
			default:
				rows[i][j] = 1 + min(rows[i-1][j], rows[i][j-1], rows[i-1][j-1])
			}
		}
	}
	return rows[len(a)][len(b)]
}
