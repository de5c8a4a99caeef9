// opencode has no command hooks, so this plugin asks the guard about each tool
// call. agentbox defines `guard` and `patience` above this line.
import { execFile } from "node:child_process"
import { existsSync } from "node:fs"

export const AgentboxGuard = async ({ directory }) => ({
  "tool.execute.before": (call, { args }) =>
    new Promise((allow, block) => {
      if (existsSync(guard.Unless)) return allow()
      const options = { timeout: patience, killSignal: "SIGKILL" }
      const child = execFile(guard.Program, ["hook", "opencode"], options, (failure, stdout, stderr) => {
        if (failure || stdout.trim()) block(new Error(stderr.trim() || guard.Failure))
        else allow()
      })
      child.stdin.on("error", () => {}) // an early exit is reported above
      child.stdin.end(JSON.stringify({ session_id: call.sessionID, cwd: directory, tool_name: call.tool, tool_input: args }))
    }),
})
