name: otelreplay gate
description: Run an agent's regression tests, write the job summary, and keep the report.

inputs:
  command:
    description: The command to run, such as `pytest`, `otelreplay test` or `otelreplay replay main -- python app.py`.
    default: pytest
  working-directory:
    description: The folder in which the command runs.
    default: .
  artifact:
    description: The name under which the report is kept. In a matrix, give each job its own.
    default: otelreplay-report

outputs:
  exit-code:
    description: The command's exit code.
    value: ${{ steps.gate.outputs.exit-code }}

runs:
  using: composite
  steps:
    - name: Install otelreplay from this action's checkout, unless the project has it
      shell: bash
      run: command -v otelreplay || python -m pip install "$GITHUB_ACTION_PATH/../../.."

    - name: Run the gate
      id: gate
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        GATE_COMMAND: ${{ inputs.command }}
      run: bash "$GITHUB_ACTION_PATH/gate.sh"

    - name: Keep the report
      if: ${{ !cancelled() && steps.gate.outputs.report }}
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.gate.outputs.report }}
        overwrite: true
