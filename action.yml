name: kinet
description: Run an agent turn on Claude Code, Codex or a model API, or verify that your rules reach the model

inputs:
  command:
    description: "`run` for one turn, or `verify`"
    default: run
  prompt:
    description: What the agent should do. `run` needs it
  engine:
    description: direct, claude or codex
  model:
    description: The model, for `run`. Direct's is PROVIDER/NAME
  access:
    description: read-only, workspace (the default) or full, for `run`
  args:
    description: More arguments for the command, one on each line. Never put untrusted text here
  working-directory:
    description: Where the command runs
    default: .
  binary:
    description: A kinet binary to use. By default, the release of this action's version is downloaded

outputs:
  outcome:
    description: completed, cancelled or failed for `run`; passed or failed for `verify`
    value: ${{ steps.kinet.outputs.outcome }}
  text:
    description: The final answer. A model wrote it, so treat it as untrusted
    value: ${{ steps.kinet.outputs.text }}
  output:
    description: The answer as JSON, if `--schema` was given
    value: ${{ steps.kinet.outputs.output }}
  session:
    description: The session's id, for `--session` in a later step
    value: ${{ steps.kinet.outputs.session }}
  events-file:
    description: The path of the turn's events, as JSON lines
    value: ${{ steps.kinet.outputs.events-file }}

runs:
  using: composite
  steps:
    - id: kinet
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: exec "$GITHUB_ACTION_PATH/scripts/github-action"
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_PROMPT: ${{ inputs.prompt }}
        INPUT_ENGINE: ${{ inputs.engine }}
        INPUT_MODEL: ${{ inputs.model }}
        INPUT_ACCESS: ${{ inputs.access }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_BINARY: ${{ inputs.binary }}
        ACTION_REPOSITORY: ${{ github.action_repository }}
