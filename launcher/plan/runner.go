package plan

import (
	"slices"
	"strings"
)

// isRunners is true, in a CI job, of a variable that holds one of the runner's
// tokens or names a file through which later steps are steered.
func isRunners(name string, env map[string]string) bool {
	return env["GITHUB_ACTIONS"]+env["GITLAB_CI"] != "" && (strings.HasPrefix(name, "ACTIONS_") || strings.HasPrefix(name, "CI_JOB_JWT") ||
		slices.Contains([]string{
			"GITHUB_TOKEN", "GH_TOKEN", "GITHUB_ENV", "GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_STEP_SUMMARY",
			"CI_JOB_TOKEN", "CI_REGISTRY_PASSWORD", "CI_REPOSITORY_URL", "CI_DEPENDENCY_PROXY_PASSWORD", "CI_DEPLOY_PASSWORD",
		}, name))
}
