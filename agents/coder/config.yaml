name: Coder
description: Explains, plans and edits code and notes
enabled: ${ENABLE_CODER:-false}

matrix:
  homeserver: ${MATRIX_HOMESERVER}
  user_id: ${MATRIX_USER_CODER}
  # Either of these two is enough.
  password: ${MATRIX_PASSWORD_CODER:-}
  access_token: ${MATRIX_TOKEN_CODER:-}
  encryption:
    # Only for an account that was already set up for encryption in another client.
    recovery_key: ${MATRIX_RECOVERY_KEY_CODER:-}

access:
  # Who may invite it and talk to it: user IDs, globs such as "@*:example.org", or groups.
  users:
    - ${MATRIX_OWNER}

# plugin.py adds `!epoch`.
rules:
  - when: {command: ping}
    help: Check that I am awake
    do:
      - reply: "pong {args}"

llm:
  # The model comes from fleet.yaml, unless a `primary` is set here.
  system_prompt_file: prompt.md
  max_steps: 10

workspace:
  repos:
    # Relative to this file. `mxfleet chat coder --repo DIR` works in any other folder.
    project: ${CODER_REPO:-notes}
  # Every change is shown as a diff, and made only after a yes.
  writable: true

tools:
  current_time: {}
  check_syntax: {}  # From plugin.py.
