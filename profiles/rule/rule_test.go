package rule

import (
	"strings"
	"testing"
)

func mustParse(t *testing.T, text string) Rule {
	t.Helper()
	r, err := Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestRefusesRulesThatCannotMatch(t *testing.T) {
	for _, text := range []string{
		"", "bash(ls)", "Bsh(ls)", "git push", "Bash(ls", "Bash()", "Bash(ls) x", "Bash(a), Bash(b)",
		"Bash(curl * | sh)", "Bash(a && b)", "Bash(echo > x)", "Bash(echo $X)", "Bash(git:* push)", "Bash(:*)",
		"Bash(command:rm *)", "Bash(A=1 make)", "Bash(echo 'a)", "Bash(^rm .*)", "Bash(git push :*)", "Bash('')",
		"Read([a)", "Read(src:*)", "Edit($HOME/x)", "WebFetch(example.com)", "WebFetch(domain:https://example.com)",
		"WebSearch(cats)", "mcp__", "mcp__a__", "mcp__a(b)", "mcp_a_b",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), "\nfix: ") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestCommands(t *testing.T) {
	for _, c := range []struct {
		rule, command string
		narrow, broad bool
	}{
		{"Bash(ls *)", "ls", true, true},
		{"Bash(ls *)", "lsof", false, false},
		{"Bash(ls*)", "lsof", true, true},
		{"Bash(git push)", "git push origin", false, false},
		{"Bash(git push:*)", "git push origin", true, true},
		{"Bash(git push:*)", "git pushy", false, false},
		{"Bash(npm run test:*)", "npm run test:unit", true, true},
		{"Bash(git * main)", "git merge main", true, true},
		{"Bash(git push *)", "/usr/bin/git -C . -c a=b --no-pager push", false, true},
		{"Bash(git push *)", "git commit -m push", false, false},
		{"Bash(git push *)", "git stash push", false, false},
		{"Bash(git push --force*)", "git push origin main --force", false, true},
		{"Bash(git push --force*)", "git push origin main", false, false},
		{"Bash(rm -rf *)", "rm -f x -r", false, true},
		{"Bash(rm -rf *)", "rm -f x", false, false},
		{"Bash(rm -rf $HOME)", "rm -fr /home/u", false, true},
		{"Bash(terraform apply *)", "terraform -chdir=x apply", false, true},
		{"Bash(find * -delete)", "find . -maxdepth 1 -type l -ls", false, false},
		{`Bash(echo "a|b" *)`, "echo a|b", true, true},
	} {
		r, args := mustParse(t, c.rule), strings.Fields(c.command)
		if narrow, broad := r.MatchesCommand(args, "/home/u", false), r.MatchesCommand(args, "/home/u", true); narrow != c.narrow || broad != c.broad {
			t.Errorf("%+v: got %v, %v", c, narrow, broad)
		}
	}
}

func TestPaths(t *testing.T) {
	for _, c := range []struct {
		pattern, file string
		narrow, broad bool
	}{
		{".env", "/w[1]/a/.env", true, true},
		{"./.env", "/w[1]/a/.env", false, false},
		{"secrets/", "/w[1]/secrets/a/b", true, true},
		{"src/*.go", "/w[1]/src/a/b.go", false, false},
		{"/src/**", "/w[1]/src/a", true, true},
		{"/etc/**", "/etc/hosts", false, true},
		{"//etc/**", "/etc/hosts", true, true},
		{"~/.ssh", "/home/u/.ssh/key", true, true},
		{"../other/**", "/other/a", true, true},
		{"**/*.pem", "/srv/a.pem", false, true},
	} {
		r := mustParse(t, "Read("+c.pattern+")")
		if narrow, broad := r.MatchesPath(c.file, "/w[1]", "/home/u", false), r.MatchesPath(c.file, "/w[1]", "/home/u", true); narrow != c.narrow || broad != c.broad {
			t.Errorf("%+v: got %v, %v", c, narrow, broad)
		}
	}
}

func TestMCP(t *testing.T) {
	for _, c := range []struct {
		rule, name, separator string
		want                  bool
	}{
		{"mcp__git", "git__log", "__", true},
		{"mcp__git", "github__log", "__", false},
		{"mcp__git__*", "git_log", "_", true},
		{"mcp__my-fs__write_file", "my_fs_write_file", "_", true},
		{"mcp__fs__write_file", "fs__read_file", "__", false},
		{"mcp__*", "fs__read_file", "__", true},
	} {
		if got := mustParse(t, c.rule).MatchesMCP(c.name, c.separator); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
