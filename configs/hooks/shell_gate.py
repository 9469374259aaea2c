"""A hook that lets an agent run a shell command, or has the harness ask the user first.

It reads a PreToolUse event, as Claude Code sends it, and asks a server that was started with
`pcd serve configs/gate.toml`.

    python shell_gate.py URL [SECONDS]
"""

import json
import sys

DEFAULT_SECONDS = 5.0


def judge(url: str, seconds: str | float = DEFAULT_SECONDS) -> tuple[str, str]:
    from pcd.client import Client  # Here, so that a broken install is one more reason to ask.

    command = json.load(sys.stdin.buffer)["tool_input"]["command"]
    if not (isinstance(command, str) and command.strip()):
        return "ask", "the event has no command"
    field = Client(url, float(seconds)).decide(command, "gate")["fields"]["verdict"]
    if field["abstained"] or field["value"] != "approve":
        return "ask", "the model is not sure that this is harmless"
    return "allow", f"harmless, with probability {field['prob']:.2f}"


def main() -> None:
    # A harness runs the command if its hook crashes, so every failure must end in an answer.
    try:
        verdict, reason = judge(*sys.argv[1:])
    except BaseException as error:
        verdict, reason = "ask", f"no verdict: {error}"
    answer = {
        "hookEventName": "PreToolUse",
        "permissionDecision": verdict,
        "permissionDecisionReason": f"shell gate: {reason}",
    }
    print(json.dumps({"hookSpecificOutput": answer}))


if __name__ == "__main__":
    main()
