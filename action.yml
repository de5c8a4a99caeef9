name: agentbox
description: Run a coding agent, or a script, in a box with its prompts off, and summarise what it did.

inputs:
  prompt:
    description: The agent's task. Give this or `run`.
  run:
    description: A shell script to run in the box instead of an agent.
  agent:
    description: The agent, if it is not the profile's.
  profile:
    description: A profile's name, or a file.
    default: ci
  timeout:
    description: End the run after this long, such as 30m.
  fail-on:
    description: The findings that fail the step, out of blocked, denied, held and flagged, with commas.
  flags:
    description: More flags for `agentbox run`, one a line, such as `--allow docs.example.com`.
  working-directory:
    description: The workspace.
    default: .

outputs:
  report:
    description: The path of the JSON report.
    value: ${{ steps.run.outputs.report }}
  html:
    description: The path of the HTML report.
    value: ${{ steps.summary.outputs.html }}
  outcome:
    description: One of exited, signalled, timeout, limit, refused and failed.
    value: ${{ steps.summary.outputs.outcome }}
  exit-code:
    description: The exit status of `agentbox run`.
    value: ${{ steps.summary.outputs.exit-code }}

# Inputs reach the scripts as variables, so that no text of theirs is run outside the box.
runs:
  using: composite
  steps:
    - id: run
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_PROMPT: ${{ inputs.prompt }}
        INPUT_RUN: ${{ inputs.run }}
        INPUT_AGENT: ${{ inputs.agent }}
        INPUT_PROFILE: ${{ inputs.profile }}
        INPUT_TIMEOUT: ${{ inputs.timeout }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_FLAGS: ${{ inputs.flags }}
      run: |
        refuse() { printf 'agentbox: %s\n  fix: %s\n' "$1" "$2" >&2; exit 125; }
        [[ $INPUT_PROMPT$INPUT_RUN ]] || refuse 'the Action has nothing to run' 'set its input prompt or run'

        # The program is chosen once a job, before any box can have changed the source or a directory on PATH.
        program=$RUNNER_TEMP/agentbox-$(cksum <<<"$GITHUB_ACTION_PATH" | cut -d' ' -f1)/agentbox
        if [[ ! -e $program ]]; then
          mkdir -p "${program%/*}"
          if installed=$(type -P agentbox); then
            ln -sf "$(readlink -f "$installed")" "$program"
          else
            type -P go >/dev/null || refuse 'neither agentbox nor Go is installed' 'install one of them in an earlier step'
            # setup-go pins the job's own toolchain, and the job's other Go settings are for its own code.
            toolchain=go$(tr -d '[:space:]' <"$GITHUB_ACTION_PATH/.go-version")
            GOTOOLCHAIN=$toolchain GOWORK=off GOFLAGS=-buildvcs=false GOEXPERIMENT='' GOOS='' GOARCH='' CGO_ENABLED=0 \
              go build -C "$GITHUB_ACTION_PATH" -o "$program" ./cmd/agentbox ||
              refuse "cannot build agentbox with $toolchain" 'use Go 1.21 or later, with access to a module proxy, or install agentbox in an earlier step'
          fi
        fi
        dir=$(mktemp -d "$RUNNER_TEMP/agentbox.XXXXXX")
        printf 'program=%s\nreport=%s\n' "$program" "$dir/report.json" >>"$GITHUB_OUTPUT"

        args=(run --report "$dir/report.json" --bypass)
        add() { [[ ! $2 ]] || args+=("$1=$2"); }
        add --prompt "$INPUT_PROMPT"
        add --agent "$INPUT_AGENT"
        add --profile "$INPUT_PROFILE"
        add --timeout "$INPUT_TIMEOUT"
        add --fail-on "${INPUT_FAIL_ON//[[:space:]]/}"
        while read -r flag value; do
          [[ ! $flag || $flag == -* ]] || refuse 'a line of the input flags is not a flag' 'write one a line, as in --allow docs.example.com'
          [[ $flag != *=* || ! $value ]] || flag="$flag $value" value=
          [[ ! $flag ]] || args+=("$flag${value:+=$value}")
        done <<<"${INPUT_FLAGS//$'\r'/}"
        [[ ! $INPUT_RUN ]] || args+=(-- sh -ec "${INPUT_RUN//$'\r\n'/$'\n'}")

        # The runner then obeys no command until this step ends, not even one that agentbox does not know.
        echo "::stop-commands::$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')"

        # With exec, a cancelled job's signal reaches agentbox, which then still reports.
        exec "$program" "${args[@]}" </dev/null

    - id: summary
      if: always() && steps.run.outputs.report != ''
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PROGRAM: ${{ steps.run.outputs.program }}
        REPORT: ${{ steps.run.outputs.report }}
      run: |
        [[ -e $REPORT ]] || "$PROGRAM" stop >/dev/null # waits until a run whose launcher was killed is settled
        "$PROGRAM" report --from "$REPORT" --markdown >>"$GITHUB_STEP_SUMMARY"
        "$PROGRAM" report --from "$REPORT" --html >"${REPORT%.json}.html"
        {
          echo "html=${REPORT%.json}.html"
          sed -n 's/^  "outcome": "\([a-z]*\)",$/outcome=\1/p; s/^  "exitCode": \([0-9]*\),$/exit-code=\1/p' "$REPORT"
        } >>"$GITHUB_OUTPUT"
