name: "AGENT_NAME"

# Without this section, the agent lives in the terminal alone.
matrix:
  homeserver: ${MATRIX_HOMESERVER}
  user_id: ${MATRIX_USER_AGENT_ID}
  access_token: ${MATRIX_TOKEN_AGENT_ID}

access:
  # Who may invite it and talk to it: user IDs, globs such as "@*:example.org", or groups.
  users:
    - ${MATRIX_OWNER}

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
