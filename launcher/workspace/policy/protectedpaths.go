package policy

import "strings"

// group is paths that are protected for one reason. A path matches at any
// depth and in any case, and covers everything below it.
type group struct {
	reason string
	paths  []string
}

const agentboxReason = "it configures agentbox"

// protectedPaths is what the host runs unasked when a directory is opened, entered
// or committed in. Repositories are recognised by their shape, in repository.go.
func protectedPaths() []group {
	return []group{
		{"Claude Code runs its hooks, skills and commands", []string{".claude"}},
		{"agents start the MCP servers that it lists", []string{".mcp.json"}},
		{"Codex runs its hooks and MCP servers", []string{".codex"}},
		{"Gemini CLI runs its hooks and MCP servers", []string{".gemini"}},
		{"opencode runs its plugins and MCP servers", []string{".opencode", "opencode.json", "opencode.jsonc"}},
		{"Cursor runs its hooks and MCP servers", []string{".cursor"}},
		{"GitHub Copilot runs these hooks", []string{".github/hooks"}},
		{"VS Code runs the tasks and tools that it names", []string{".vscode"}},
		{"Zed runs the tasks and tools that it names", []string{".zed"}},
		{"JetBrains IDEs run its start-up tasks and file watchers", []string{".idea"}},
		{"Vim, Neovim or Emacs runs it when the directory is opened", []string{".exrc", ".vimrc", ".nvimrc", ".nvim.lua", ".lazy.lua", ".dir-locals.el"}},
		{"direnv runs it when the directory is entered", []string{".envrc"}},
		{"mise runs its hooks when the directory is entered", []string{
			"mise.toml", ".mise.toml", "mise.local.toml", ".mise.local.toml",
			"mise/config.toml", ".mise/config.toml", ".config/mise.toml", ".config/mise",
		}},
		{"a dev container's initializeCommand runs on the host", []string{".devcontainer", ".devcontainer.json"}},
		{hooksReason, []string{".husky", ".githooks"}},
		{"a git hook manager runs what it lists", []string{
			".pre-commit-config.yaml", ".pre-commit-config.yml", "prek.toml", ".overcommit.yml", ".huskyrc", ".simple-git-hooks.json",
			"lefthook.yml", "lefthook.yaml", "lefthook.toml", "lefthook.json", "lefthook-local.yml", "lefthook-local.yaml",
			".lefthook.yml", ".lefthook.yaml", ".lefthook.toml", ".lefthook.json", ".lefthook-local.yml", ".lefthook", ".lefthook-local",
			".config/lefthook.yml", ".config/lefthook.yaml",
			".lintstagedrc", ".lintstagedrc.json", ".lintstagedrc.yaml", ".lintstagedrc.yml", ".lintstagedrc.js", ".lintstagedrc.cjs", ".lintstagedrc.mjs",
			"lint-staged.config.js", "lint-staged.config.cjs", "lint-staged.config.mjs", "lint-staged.config.ts",
		}},
		{"git runs the commands that its config names", []string{".gitconfig"}},
		{"a shell runs it at start-up", shellFiles()},
		{agentboxReason, []string{".agentbox.yaml", ".agentbox.local.yaml"}},
	}
}

func shellFiles() []string {
	return []string{".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".zshenv", ".zprofile", ".zshrc", ".zlogin", ".zlogout"}
}

// homePaths are relative to the caller's home. They are protected where a
// writable root holds them, or holds what they are links to.
func homePaths() []group {
	return []group{
		{"your shell runs it at start-up", append(shellFiles(), ".config/fish")},
		{"git runs the commands that its config names", []string{".gitconfig", ".config/git"}},
		{"your session runs it at login", []string{".config/autostart", ".config/systemd", ".config/environment.d"}},
		{"direnv runs it when a directory is entered", []string{".config/direnv"}},
		{"opencode runs its plugins and MCP servers", []string{".config/opencode"}},
	}
}

// suffixReason protects by the end of a name.
func suffixReason(name string) string {
	if strings.HasSuffix(name, ".code-workspace") {
		return "VS Code runs the tasks and tools that it names"
	}
	return ""
}

// flaggedPaths run when someone builds, tests or pushes. An agent has to be able
// to change them, so they stay in place and the summary names them.
func flaggedPaths() []group {
	return []group{
		{"build script", []string{
			"package.json", "makefile", "gnumakefile", "justfile", "taskfile.yml", "taskfile.yaml", "rakefile", "gemfile", "cmakelists.txt",
			"setup.py", "pyproject.toml", "conftest.py", "noxfile.py", "tox.ini", "build.rs", "pom.xml", "gradlew", "mvnw",
			"build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts", "composer.json", "flake.nix", "shell.nix",
			"dockerfile", "compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml",
		}},
		{"package manager settings", []string{".npmrc", ".yarnrc", ".yarnrc.yml", ".pnpmfile.cjs", ".cargo/config.toml", ".cargo/config", ".gitmodules", ".lfsconfig"}},
		{"CI configuration", []string{
			".github/workflows", ".github/actions", ".gitlab-ci.yml", ".circleci", ".buildkite", "jenkinsfile", "azure-pipelines.yml", ".travis.yml",
		}},
	}
}
