package gateway

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	"agentbox/profiles"
)

const maxGraphQL = 1 << 20

// guardForge keeps a forge's API from doing what a push may not. Forges have
// too many ways to move a ref to list them, so it lists the writes that move none.
func (x *exchange) guardForge() *refusal {
	request := x.request
	if !x.rules.isForge(x.target.name) || x.key == nil && len(takeTokens(request.Clone(request.Context()), nil)) == 0 {
		return nil
	}
	explicit := slices.ContainsFunc(x.rules.routes(x.target), func(route profiles.Route) bool {
		return route.Methods != nil && route.Paths != nil && admits(route, request)
	})
	var harmless bool
	if isGraphQLCall(request) {
		harmless = !explicit && keepHarmlessGraphQL(request)
	} else {
		harmless = slices.ContainsFunc(harmlessRoutes(), func(route profiles.Route) bool { return admits(route, request) }) &&
			(isRead(request.Method) || !hasEscapedSlash(request.URL)) &&
			!slices.ContainsFunc(request.URL.Query()["query"], func(q string) bool { return strings.Contains(q, "mutation") })
	}
	if explicit || harmless {
		return nil
	}
	return blocked("with a token, this call to a git host could change or delete a branch", "a network.allow rule that names its method and path")
}

func isGraphQLCall(request *http.Request) bool {
	return !isRead(request.Method) && strings.Contains(strings.ToLower(request.URL.Path), "graphql")
}

func (p *policy) isForge(name profiles.HostName) bool {
	is := func(forge profiles.HostName) bool { return belongsTo(name, forge) }
	return slices.ContainsFunc([]profiles.HostName{"github.com", "gitlab.com", "bitbucket.org", "codeberg.org"}, is) ||
		slices.ContainsFunc(p.remotes, func(r remote) bool { return is(r.name) })
}

func belongsTo(name, forge profiles.HostName) bool {
	prefix, below := strings.CutSuffix(string(name), string(forge))
	return below && slices.Contains([]string{"", "api.", "uploads.", "www."}, prefix)
}

// harmlessRoutes read, fetch, or open a pull request, an issue or a comment on GitHub
// and Gitea. GitLab's are left out: a line such as /rebase in their text is a command.
func harmlessRoutes() []profiles.Route {
	const repository = "{,/api/v1,/api/v3}/repos/*/*"
	// No deeper than this, or it could be a file's name in a call that writes files.
	const clone = "{/*.git,/*/*.git,/*/*/*.git,/*/*/*/*.git,/*/*/_git/*}"
	return []profiles.Route{
		{Methods: []string{http.MethodGet}},
		{Methods: []string{http.MethodPost}, Paths: []string{
			"/*/*/git-upload-pack", clone + "/{git-upload-pack,info/lfs/objects/batch,info/lfs/locks/verify}",
			repository + "/{pulls,issues,issues/*/comments,pulls/*/comments}",
		}},
	}
}

// harmlessMutation is one call that takes a variable. What follows it has no
// parenthesis, so it holds no second mutation: those all need arguments.
var harmlessMutation = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\s*mutation\s*\w*\s*\(\s*\$\w+\s*:\s*\w+!?\s*\)\s*\{\s*(createPullRequest|createIssue|addComment)\s*\(\s*input\s*:\s*\$\w+\s*\)[\w\s,{}]*$`)
})

// keepHarmlessGraphQL writes the body anew, so that the server reads just what was judged.
func keepHarmlessGraphQL(request *http.Request) bool {
	var call struct {
		Query         string                     `json:"query"`
		OperationName string                     `json:"operationName,omitempty"`
		Variables     map[string]json.RawMessage `json:"variables,omitempty"`
	}
	endpoint := profiles.Route{Methods: []string{http.MethodPost}, Paths: []string{"{,/api}/graphql"}}
	if !admits(endpoint, request) || request.URL.RawQuery != "" || json.NewDecoder(io.LimitReader(request.Body, maxGraphQL)).Decode(&call) != nil {
		return false
	}
	body, err := json.Marshal(call)
	request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	request.Header.Set("Content-Type", "application/json")
	request.Header.Del("Content-Encoding")

	return err == nil && (!strings.Contains(call.Query, "mutation") || harmlessMutation().MatchString(call.Query) && isGitHubInput(call.Variables))
}

// isGitHubInput tells the createIssue of GitHub from that of GitLab.
func isGitHubInput(variables map[string]json.RawMessage) bool {
	for _, variable := range variables {
		var input map[string]json.RawMessage
		if json.Unmarshal(variable, &input) != nil || input["repositoryId"] == nil && input["subjectId"] == nil {
			return false
		}
	}
	return true
}
