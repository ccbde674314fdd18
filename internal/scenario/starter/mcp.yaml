# Soaks the task tools of an MCP server. The run leaves finished tasks and
# one handoff entry behind, so point it at a server that you can throw away.
format: 1
name: mcp

target:
  url: http://127.0.0.1:8080/mcp
  # Or a server on stdio, where {agent} stands for each agent's name:
  # command: my-server --stdio --agent {agent}

  # headers:
  #   Authorization: Bearer ${MCP_TOKEN}
  # options:
  #   domain: soak        # default: one of the run's own, or else the server's
  #   protocol: legacy    # default: auto; also modern, or a version
  #   processes: shared   # stdio only; default: per_agent if that works
  #   connections: 512    # HTTP only; default: one for each agent
  #   refused: [conflict] # words of a refusal, beside those that are learned

agents: 50
lease: 10s # whole seconds; the run says so if the server grants another length
duration: 2m
