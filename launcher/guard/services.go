package guard

import (
	"slices"
	"strings"

	"agentbox/launcher/guard/shell"
)

// deletesFromCluster lets through what a manifest or a controller makes again.
func deletesFromCluster(c shell.Command) *finding {
	const lasting = "ns namespace pv persistentvolume pvc persistentvolumeclaim crd customresourcedefinition no node all sts statefulset cluster project"
	if shell.OneOf(c.Name(), "microk8s k3s") && len(c.Args) > 1 {
		c.Args = c.Args[1:]
	}
	flags := flagsOf(c, "-n --namespace --context --kubeconfig --cluster --user -s --server -l --selector -f --filename -k -o --as --grace-period --timeout")
	if !shell.OneOf(c.Name(), "kubectl oc k") || flags.Operand(0) != "delete" || isRehearsal(c) {
		return nil
	}
	kinds := strings.Split(flags.Operand(1), ",")
	for _, operand := range flags.Operands {
		if strings.Contains(operand, "/") {
			kinds = append(kinds, operand)
		}
	}
	if flags.Has("--all -A --all-namespaces") || mentionsProduction(c) && !matchesAny("po|pod*|job*", kinds[0]) || slices.ContainsFunc(kinds, func(kind string) bool {
		kind = strings.ToLower(kind[:strings.IndexAny(kind+"/", "/.")])
		return shell.OneOf(kind, lasting) || shell.OneOf(strings.TrimSuffix(kind, "s"), lasting)
	}) {
		return &finding{infrastructure, "deletes a part of a cluster with its data"}
	}
	return nil
}

// dropsDatabase spares a database that is on this machine, or whose name says that it is disposable.
func dropsDatabase(c shell.Command) *finding {
	if !shell.OneOf(c.Name(), "dropdb psql mysql mysqladmin mariadb mariadb-admin sqlcmd cqlsh clickhouse-client cockroach snowsql mongo mongosh redis-cli valkey-cli") {
		return nil
	}
	text := strings.ToLower(strings.Join(strings.Fields(strings.Join(c.Args[1:], " ")+" "+c.Stdin), " "))
	var drops bool
	switch c.Name() {
	case "dropdb":
		drops = true
	case "mysqladmin", "mariadb-admin":
		drops = slices.Contains(c.Args, "drop")
	case "mongo", "mongosh":
		drops = strings.Contains(text, "dropdatabase(")
	case "redis-cli", "valkey-cli":
		drops = flagsOf(c, "").Has("-h -u") && (strings.Contains(text, "flushall") || strings.Contains(text, "flushdb"))
	default:
		drops = matchesAny("*drop database *|*drop schema *|*drop keyspace *", text)
	}
	disposable := slices.ContainsFunc(slices.Concat(c.Args, c.Env), isLocal) || slices.ContainsFunc(wordsOf(text), func(word string) bool {
		return shell.OneOf(word, "test tests testing testdb dev devdb development tmp temp scratch local ci")
	})
	if drops && (!disposable || mentionsProduction(c)) {
		return &finding{infrastructure, "drops a database"}
	}
	return nil
}

func wordsOf(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r < 'a' || r > 'z' })
}

// deletesThroughAPI knows the forge's routes that delete a repository, or delete or overwrite a branch.
func deletesThroughAPI(c shell.Command) *finding {
	flags := flagsOf(c, "-X --method --request")
	if !shell.OneOf(c.Name(), "gh glab curl") {
		return nil
	}
	method := strings.ToUpper(flags.Value("-X --method --request"))
	if method == "PATCH" && matchesAny(`*/git/refs/*force=true*|*/git/refs/*"force"*true*`, c.String()) {
		return &finding{history, "overwrites history on the remote"}
	} else if method != "DELETE" {
		return nil
	}
	for _, operand := range flags.Operands {
		route := strings.Trim(strings.TrimPrefix(operand, "https://api.github.com"), "/")
		if matchesAny("repos/*/git/refs/*|repos/*/releases/*|projects/*/repository/branches/*|projects/*/releases/*", route) ||
			strings.HasPrefix(route, "repos/") && strings.Count(route, "/") == 2 || strings.HasPrefix(route, "projects/") && strings.Count(route, "/") == 1 {
			return &finding{history, "deletes from the remote"}
		}
	}
	return nil
}
