#!/usr/bin/env bash
# Runs GATE_COMMAND, writes a report, and exits with the command's exit code even if reporting fails.
set -uo pipefail

if [[ ! ${GATE_COMMAND:-} =~ [^[:space:]] ]]; then
  echo "otelreplay: the input 'command' is empty; give a command to run, such as pytest" >&2
  exit 2
fi
report=$(mktemp -d "${RUNNER_TEMP:-/tmp}/otelreplay-report.XXXXXX") || exit 2

newest_comparison() {
  otelreplay diff last --format json 2>/dev/null |
    python -c 'import json, sys; print(json.load(sys.stdin)["id"])' 2>/dev/null
}

before=$(newest_comparison)
bash -eo pipefail -c "$GATE_COMMAND" 2>&1 | tee "$report/output.txt"
code=${PIPESTATUS[0]}
after=$(newest_comparison)

{
  if ((code == 0)); then
    echo "# The gate passed"
  else
    echo "# The gate did not pass (exit code $code)"
  fi
  echo
  # Report only a comparison that this command made, not one left by a cache or an earlier step.
  if [[ -n $after && $after != "$before" ]]; then
    otelreplay diff "$after" --format html >"$report/report.html"
    otelreplay diff "$after" --format json >"$report/report.json"
    otelreplay diff "$after" --format markdown
  fi
  # A failed check, a failed assertion or a crash is in no comparison, so show the output too.
  expanded=" open"
  ((code == 0)) && expanded=""
  printf '\n<details%s><summary>The end of the output</summary>\n\n' "$expanded"
  # The output is indented instead of fenced, since it may contain a code fence of any length.
  tail -n 80 "$report/output.txt" | tr -d '\r' | cut -c 1-400 | sed 's/^/    /'
  printf '\n</details>\n'
} >"$report/summary.md"

cat "$report/summary.md" >>"${GITHUB_STEP_SUMMARY:-/dev/null}"
printf 'exit-code=%s\nreport=%s\n' "$code" "$report" >>"${GITHUB_OUTPUT:-/dev/null}"
exit "$code"
