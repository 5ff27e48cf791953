name: Coder
description: Helps with code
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

tools:
  current_time: {}
  check_syntax: {}  # From plugin.py.
