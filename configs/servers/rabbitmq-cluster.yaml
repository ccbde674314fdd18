# Starts three nodes of Debian's RabbitMQ with a quorum queue, then isolates, kills and
# restarts the queue's leader under load.
format: 1
agents: 24
lease: 3s
duration: 50 leases
timeout: 2s
max_outage: 60s
faults:
  - {kind: isolate, process: leader, at: 4 leases, for: 5 leases}
  - {kind: kill, process: leader, at: 17 leases, for: 1 lease}
  - {kind: restart, process: leader, at: 34 leases, for: 1 lease}
target:
  url: [amqp://127.0.0.1:24501, amqp://127.0.0.1:24502, amqp://127.0.0.1:24503]
  leader:
    - sh
    - -c
    - echo '[element(2, amqqueue:get_pid(Q)) || Q <- rabbit_amqqueue:list()].' | erl_call -address 127.0.0.1:24511 -c soak -e
  start:
    # Erlang would otherwise leave a port mapper running, on every interface.
    - name: epmd
      command: epmd -address 127.0.0.1 -port 24500
      ready: 127.0.0.1:24500
    - name: rabbit1
      setup: &setup
        - sh
        - -c
        - |
          echo 'cluster_formation.peer_discovery_backend = classic_config' > "$0"
          for n in 1 2 3; do echo "cluster_formation.classic_config.nodes.$n = rabbit$n@localhost"; done >> "$0"
        - "{dir}/rabbitmq.conf"
      command: &command >-
        env HOME={dir} RABBITMQ_MNESIA_BASE={dir} RABBITMQ_LOG_BASE={dir} RABBITMQ_ENABLED_PLUGINS_FILE={dir}/plugins
        RABBITMQ_CONFIG_FILE={dir}/rabbitmq.conf ERL_EPMD_ADDRESS=127.0.0.1 ERL_EPMD_PORT=24500 RABBITMQ_NODE_IP_ADDRESS=127.0.0.1
        RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS='-setcookie soak +sbwt none +sbwtdcpu none +sbwtdio none -kernel inet_dist_use_interface {127,0,0,1}'
        /usr/lib/rabbitmq/bin/rabbitmq-server
      env: {RABBITMQ_NODENAME: rabbit1@localhost, RABBITMQ_NODE_PORT: "24501", RABBITMQ_DIST_PORT: "24511"}
      ready: 127.0.0.1:24501
    - name: rabbit2
      setup: *setup
      command: *command
      env: {RABBITMQ_NODENAME: rabbit2@localhost, RABBITMQ_NODE_PORT: "24502", RABBITMQ_DIST_PORT: "24512"}
      ready: 127.0.0.1:24502
    - name: rabbit3
      setup: *setup
      command: *command
      env: {RABBITMQ_NODENAME: rabbit3@localhost, RABBITMQ_NODE_PORT: "24503", RABBITMQ_DIST_PORT: "24513"}
      ready: 127.0.0.1:24503
